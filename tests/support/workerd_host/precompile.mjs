// Writes Pyodide's standard library with its bytecode to the path given. Compiling is most of a boot.
import { writeFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const pyodide = await loadPyodide();
pyodide.runPython(`
import marshal, zipfile
from importlib.util import MAGIC_NUMBER

UNCHECKED_HASH = (1).to_bytes(4, "little") + bytes(8)  # PEP 552
with zipfile.ZipFile(zipfile.__loader__.archive) as source, zipfile.ZipFile("/compiled.zip", "w") as compiled:
    for name in source.namelist():
        compiled.writestr(name, text := source.read(name))
        if name.endswith(".py"):
            code = compile(text, f"{source.filename}/{name}", "exec")
            compiled.writestr(f"{name}c", MAGIC_NUMBER + UNCHECKED_HASH + marshal.dumps(code))
`);
writeFileSync(process.argv[2], pyodide.FS.readFile("/compiled.zip"));
