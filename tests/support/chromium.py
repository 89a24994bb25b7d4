"""Real Chromium with the standalone extension and the real native host. It can reach loopback only."""

import shutil
from contextlib import ExitStack, suppress

from playwright.sync_api import Error, expect, sync_playwright

from tests.support.home import PATIENCE, missing, not_in_a_quick_run, until
from tests.support.sites.chats import HOSTS

expect.set_options(timeout=PATIENCE * 1000)

_ASK_WORKER = """async ([name, params]) => {
  const { connectToWorker } = await import("../common/channel.js");
  window.line ??= connectToWorker({}, { onReady() {} });
  return window.line.ask(name, params);
}"""

_FIND = """function (key) {
  const control = this.querySelector(`[data-key="${key}"]`);
  control?.scrollIntoView({ block: "nearest" });
  const box = control?.getBoundingClientRect();
  return box?.width ? [box.x + box.width / 2, box.y + box.height / 2] : null;
}"""


class Island:
    """One of the extension's closed shadow roots in a chat page, which only the debugger can see into."""

    def __init__(self, tab, name):
        self._tab, self._name = tab, name

    def evaluate(self, function, *arguments):
        """`this` is the shadow root. None while there is none, or the page is loading."""
        send = self._tab.debugger.send
        with suppress(Error, KeyError):
            host = send(
                "Runtime.evaluate", {"expression": f"document.querySelector('[data-herdr-mcp={self._name}]')"}
            )
            node = send("DOM.describeNode", {"objectId": host["result"]["objectId"], "pierce": True})["node"]
            root = send("DOM.resolveNode", {"backendNodeId": node["shadowRoots"][0]["backendNodeId"]})[
                "object"
            ]
            call = {"objectId": root["objectId"], "functionDeclaration": function, "returnByValue": True}
            values = [{"value": argument} for argument in arguments]
            return send("Runtime.callFunctionOn", call | {"arguments": values})["result"]["value"]
        return None

    @property
    def text(self):
        return self.evaluate("function () { return this.firstChild.innerText }") or ""

    def shows(self, text):
        try:
            until(lambda: text in self.text, repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error}; it shows {self.text!r}") from None

    def attribute(self, key, name):
        script = (
            'function (key, name) { return this.querySelector(`[data-key="${key}"]`).getAttribute(name) }'
        )
        return self.evaluate(script, key, name)

    def click(self, key, **options):
        """With the real mouse, since the extension ignores made-up events."""
        spots = [None]

        def still():  # the stylesheet arrives a moment after the markup
            styled = self.evaluate(
                "function () { return this.adoptedStyleSheets.every(s => s.cssRules.length) }"
            )
            spots.append(styled and self.evaluate(_FIND, key))
            return spots[-1] == spots[-2] and spots[-1]

        self._tab.page.mouse.click(*until(still, f"the {key} button"), **options)


class Tab:
    def __init__(self, page):
        self.page = page
        self.debugger = page.context.new_cdp_session(page)
        self.hud, self.queue = Island(self, "hud"), Island(self, "queue")
        self.composer = page.locator(".ProseMirror, textarea.box")
        page.on("dialog", lambda dialog: dialog.accept())

    def type(self, text):
        self.composer.focus()
        self.page.keyboard.insert_text(text)

    def send(self, text):
        self.type(text)
        self.page.wait_for_selector(".controls :is(button:enabled, div:not([aria-disabled]))")
        self.page.keyboard.press("Enter")

    @property
    def draft(self):
        return self.composer.evaluate("box => (box.value ?? box.innerText).trim()")

    def enqueue(self, text):
        self.type(text)
        self.queue.click("queue")
        until(lambda: not self.draft, "the composer to be cleared")

    def set_auto(self, on=True):
        if until(lambda: self.hud.attribute("fold", "aria-expanded"), "the HUD") == "false":
            self.hud.click("fold")
        self.hud.click("auto")
        until(lambda: self.hud.attribute("auto", "aria-checked") == str(on).lower(), "the Auto switch")

    def in_content_script(self, expression):
        """Evaluate in the content script's own world, as a site that had taken it over could."""
        worlds = []
        self.debugger.on("Runtime.executionContextCreated", lambda event: worlds.append(event["context"]))
        self.debugger.send("Runtime.enable")
        self.debugger.send("Runtime.disable")
        world = next(world for world in worlds if world["origin"].startswith("chrome-extension://"))
        options = {"contextId": world["id"], "awaitPromise": True, "returnByValue": True}
        answer = self.debugger.send("Runtime.evaluate", {"expression": expression, **options})
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")


class Chromium:
    """`with Chromium(home, sites) as browser`. `panel` is the Control Center, open as a tab."""

    def __init__(self, home, sites, *, host=True):
        not_in_a_quick_run("Chromium")
        self.home, self.sites = home, sites
        self.program = shutil.which("chromium") or missing("chromium")
        self.profile = home.base / "profile"
        copy = home.json("extension", "standalone", "install")
        self.extension, self.id = copy["path"], copy["extension_id"]
        if host:
            home.run("native-host", "install", "--user-data-dir", self.profile)
        self._stack = ExitStack()

    def __enter__(self):
        with self._stack as stack:
            self.playwright = stack.enter_context(sync_playwright())
            self._launch()
            stack.callback(lambda: self.context.close())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _launch(self):
        rules = [f"MAP {host} 127.0.0.1:{self.sites.port}" for host in HOSTS.values()]
        self.context = self.playwright.chromium.launch_persistent_context(
            self.profile,
            executable_path=self.program,
            headless=True,
            env=self.home.env,
            locale="en-US",
            viewport={"width": 1000, "height": 640},
            timeout=PATIENCE * 1000,
            args=[
                f"--disable-extensions-except={self.extension}",
                f"--load-extension={self.extension}",
                f"--host-resolver-rules={', '.join(rules)}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                f"--ignore-certificate-errors-spki-list={self.sites.key_hash}",
                "--no-proxy-server",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--disable-quic",
                "--no-first-run",
            ],
        )
        self.context.set_default_timeout(PATIENCE * 1000)
        self.errors = []
        self.context.on("weberror", lambda error: self.errors.append(str(error.error)))
        self.context.on("console", self._note_error)
        if not self.context.service_workers:
            self.context.wait_for_event("serviceworker")
        self.panel = self.context.pages[0]
        self.panel.set_viewport_size({"width": 360, "height": 900})
        self.panel.goto(self.url("panel/index.html"))

    def _note_error(self, message):
        if message.type == "error" and message.location["url"].startswith("chrome-extension://"):
            self.errors.append(f"{message.location['url']}: {message.text}")

    def restart(self, meanwhile=lambda: None):
        """Returns what `meanwhile` gave, which is called while the browser is closed."""
        self.context.close()
        result = meanwhile()
        self._launch()
        return result

    def url(self, path):
        return f"chrome-extension://{self.id}/{path}"

    def open(self, url, *, hud=True):
        tab = Tab(self.context.new_page())
        tab.page.goto(url)
        if hud:
            until(lambda: tab.hud.text, "the HUD")
        return tab

    def tab_at(self, url):
        def found():
            self.panel.evaluate("0")  # lets Playwright hear of new pages
            return next((page for page in self.context.pages if page.url == url), None)

        return Tab(until(found, f"a tab at {url}"))

    def options(self):
        page = self.context.new_page()
        page.goto(self.url("options/index.html"))
        return page

    def close_tabs(self):
        for page in self.context.pages[1:]:
            page.close()

    def control(self, key):
        return self.panel.locator(f'[data-key="{key}"]')

    def bring_to_front(self, tab):
        """And wait until the Control Center has followed."""
        self.panel.bring_to_front()
        expect(self.panel.locator("#page")).to_contain_text("Open a ChatGPT conversation")
        tab.page.bring_to_front()
        expect(self.control("auto")).to_be_visible()

    def bind(self, tab, workspace_id):
        self.bring_to_front(tab)
        self.control(f"bind:{workspace_id}").click()
        expect(self.control(f"unbind:{workspace_id}")).to_be_visible()

    def set(self, **settings):
        """As Options would."""
        for name, value in settings.items():
            answer = self.panel.evaluate(_ASK_WORKER, ["setting", {"name": name, "value": value}])
            assert answer["ok"], (name, answer)

    def stored(self):
        return self.panel.evaluate("chrome.storage.local.get(null)")

    def stop_worker(self):
        """As Chrome does when it pleases. Returns once a new one is serving the panel."""
        self.panel.evaluate("""() => {
          const { onDisconnect } = chrome.runtime.connect();
          window.workerStopped = new Promise((resolve) => onDisconnect.addListener(() => resolve()));
        }""")
        self.panel.evaluate(_ASK_WORKER, ["unknown", {}])
        debugger = self.context.new_cdp_session(self.panel)
        debugger.send("ServiceWorker.enable")
        debugger.send("ServiceWorker.stopAllWorkers")
        self.panel.evaluate("window.workerStopped")
        until(lambda: self.panel.evaluate(_ASK_WORKER, ["refresh", {}])["ok"], "a new worker")
        debugger.detach()

    def answer_yes_to(self, pattern):
        """Headless Chromium can't show its permission prompt. This has it skip the prompt for one host."""
        page = self.context.new_page()
        page.goto("chrome://extensions")
        page.evaluate("args => chrome.developerPrivate.addHostPermission(...args)", [self.id, pattern])
        page.close()

    def turn_on(self, site):
        self.answer_yes_to(f"https://{HOSTS[site]}/*")
        options = self.options()
        options.click(f"#site-{site}")
        expect(options.locator(f"#site-{site}")).to_be_checked()
        until(
            lambda: (
                site
                in options.evaluate(
                    "chrome.scripting.getRegisteredContentScripts().then(all => all.map(s => s.id))"
                )
            )
        )
        options.close()
