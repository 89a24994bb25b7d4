// A message's words as they were written. `innerText` depends on layout and doubles blank lines;
// `textContent` loses line breaks.

const BLOCKS = new Set(
  "P DIV PRE LI UL OL TR TABLE H1 H2 H3 H4 H5 H6 BLOCKQUOTE SECTION ARTICLE HEADER".split(" "),
);
const NOT_WORDS = "button, svg, script, style, kbd, [aria-hidden=true], [data-herdr-mcp]";

/**
 * Read an element's text, with a line break for each block, leaving out what `skip` matches.
 * @param {Element} root
 * @param {string} [skip]
 */
export function textOf(root, skip) {
  const unwanted = skip ? `${NOT_WORDS}, ${skip}` : NOT_WORDS;
  /** @param {Element} parent */
  const read = (parent) => {
    let text = "";
    for (const node of parent.childNodes) {
      if (node instanceof Text) text += node.data;
      else if (!(node instanceof Element) || node.matches(unwanted)) continue;
      else if (node.tagName === "BR") text += "\n";
      else if (!BLOCKS.has(node.tagName)) text += read(node);
      else {
        // A quotation keeps its mark, so that a call which the model only quotes doesn't begin a line.
        const inner = read(node).replace(/\n$/, "");
        const block = node.tagName === "BLOCKQUOTE" ? inner.replace(/^/gm, "> ") : inner;
        text += `${text && !text.endsWith("\n") ? "\n" : ""}${block}\n`;
      }
    }
    return text;
  };
  return read(root).replace(/\n$/, "");
}
