"""A model on loopback that says what a script tells it to, in Anthropic's API and both of OpenAI's.

    with MockModel() as model:
        model.on("list the files", Use("Bash", command="ls"), lambda turn: f"I saw {turn.results[-1]}")
        model.script = lambda turn: "Hello."      # or decide every reply yourself
        model.turns                               # what it has been asked

A reply is text, a `Use` of a tool, a list of those, or a `Rejection`. Agents also ask the model for titles
and the like, so a reply is chosen by what the request holds, never by its order. A script may block to hold
a turn open.
"""

import json
import secrets
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Use:
    """A call of a tool. For a tool that Codex groups in a namespace, write `namespace.tool`."""

    def __init__(self, name, /, **arguments):
        self.name, self.arguments = name, arguments
        self.id = f"call_{secrets.token_hex(8)}"


@dataclass
class Rejection:
    """An API error that no agent tries again."""

    message: str


class JavaScript(Use):
    """A call of `exec`, through which Codex's own models reach every other tool."""

    def __init__(self, source):
        super().__init__("exec")
        self.source = source


@dataclass
class Turn:
    """One request to the model."""

    body: dict = field(repr=False)
    tools: list  # the names of those offered
    history: list  # ("user", text) and ("result", text), oldest first

    @property
    def said(self):
        """The user's texts, with whatever the agent added to them."""
        return [text for kind, text in self.history if kind == "user"]

    @property
    def results(self):
        """What each tool gave, as the model sees it."""
        return [text for kind, text in self.history if kind == "result"]


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


class Messages:
    """Anthropic's API, which Claude Code speaks."""

    def read(self, body):
        history = []
        for content in (message["content"] for message in body["messages"] if message["role"] == "user"):
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "tool_result":
                    history.append(("result", _text(block.get("content"))))
                elif block["type"] == "text":
                    history.append(("user", block["text"]))
        return Turn(body, [tool["name"] for tool in body.get("tools", ())], history)

    def write(self, turn, parts):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{secrets.token_hex(8)}", "type": "message", "role": "assistant", "content": []}
        yield _event("message_start", message=message | {"model": turn.body["model"], "usage": usage})
        for index, part in enumerate(parts):
            if isinstance(part, Use):
                block = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}
            else:
                block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
            yield _event("content_block_start", index=index, content_block=block)
            yield _event("content_block_delta", index=index, delta=delta)
            yield _event("content_block_stop", index=index)
        reason = "tool_use" if isinstance(parts[-1], Use) else "end_turn"
        yield _event("message_delta", delta={"stop_reason": reason}, usage=usage)
        yield _event("message_stop")


class Responses:
    """OpenAI's Responses API, which Codex speaks."""

    def read(self, body):
        history, tools = [], []
        for item in body["input"]:
            if item.get("type", "").endswith("_call_output"):
                history.append(("result", _text(item["output"])))
            elif item.get("role") == "user":
                history.append(("user", _text(item["content"])))
        added = [tool for item in body["input"] for tool in item.get("tools", ())]
        for tool in [*body.get("tools", ()), *added]:
            if tool["type"] == "namespace":
                tools += [f"{tool['name']}.{member['name']}" for member in tool["tools"]]
            else:
                tools.append(tool.get("name", tool["type"]))
        return Turn(body, tools, history)

    def write(self, _turn, parts):
        response = {"id": f"resp_{secrets.token_hex(8)}"}
        yield _event("response.created", response=response)
        for index, part in enumerate(parts):
            if isinstance(part, JavaScript):
                item = {"type": "custom_tool_call", "call_id": part.id, "name": "exec", "input": part.source}
            elif isinstance(part, Use):
                namespace, _, name = part.name.rpartition(".")
                item = {"type": "function_call", "call_id": part.id, "name": name}
                item |= {"namespace": namespace or None, "arguments": json.dumps(part.arguments)}
            else:
                item = {"type": "message", "id": f"msg_{secrets.token_hex(8)}", "role": "assistant"}
                item["content"] = [{"type": "output_text", "text": part}]
            yield _event("response.output_item.done", output_index=index, item=item)
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        yield _event("response.completed", response=response | {"usage": usage})


class ChatCompletions:
    """OpenAI's older API, which pi speaks."""

    def read(self, body):
        kinds = {"user": "user", "tool": "result"}
        messages = [message for message in body["messages"] if message["role"] in kinds]
        history = [(kinds[message["role"]], _text(message["content"])) for message in messages]
        return Turn(body, [tool["function"]["name"] for tool in body.get("tools", ())], history)

    def write(self, turn, parts):
        def chunk(delta, reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return f"data: {json.dumps({'id': 'mock', 'model': turn.body['model'], 'choices': [choice]})}\n\n"

        for index, part in enumerate(parts):
            if isinstance(part, Use):
                function = {"name": part.name, "arguments": json.dumps(part.arguments)}
                call = {"index": index, "id": part.id, "type": "function", "function": function}
                yield chunk({"role": "assistant", "tool_calls": [call]})
            else:
                yield chunk({"role": "assistant", "content": part})
        yield chunk({}, "tool_calls" if isinstance(parts[-1], Use) else "stop")
        yield "data: [DONE]\n\n"


APIS = {"/v1/messages": Messages(), "/v1/responses": Responses(), "/v1/chat/completions": ChatCompletions()}


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if (api := APIS.get(self.path.partition("?")[0])) is None:
            self.send_error(404)
            return
        turn = api.read(json.loads(body))
        reply = self.server.model.answer(turn)
        with suppress(ConnectionError):  # the agent was interrupted
            if isinstance(reply, Rejection):
                error = {"type": "invalid_request_error", "message": reply.message}
                self.send_response(400)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
                return
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(api.write(turn, reply if isinstance(reply, list) else [reply])).encode())

    def log_message(self, *_):
        pass


class MockModel:
    """Use as a context manager. Leaving it fails the test if a script raised."""

    def __init__(self):
        self.script = self._follow_steps
        self.turns = []
        self._steps = {}
        self._failures = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self._failures, self._failures[0]

    def on(self, words, *steps):
        """Answer a prompt that holds `words` with the first step, and each tool result with the next.

        A step is a reply, or a function from the Turn to one.
        """
        self._steps[words] = steps

    def answer(self, turn):
        self.turns.append(turn)
        try:
            return self.script(turn)
        except Exception:
            self._failures.append(traceback.format_exc())
            return "The script failed."

    def _follow_steps(self, turn):
        if not turn.tools:
            return "A title"
        done = 0
        for kind, text in reversed(turn.history):
            if kind == "result":
                done += 1
            elif steps := next((steps for words, steps in self._steps.items() if words in text), None):
                step = steps[done] if done < len(steps) else "Done."
                return step(turn) if callable(step) else step
        return "Nothing to do."
