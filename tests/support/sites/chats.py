"""What a look-alike site's server keeps: conversations, and a scripted model that answers in them."""

import queue
import threading
import time
import uuid

from tests.support.home import PATIENCE, until

HOSTS = {"chatgpt": "chatgpt.com", "zai": "chat.z.ai", "deepseek": "chat.deepseek.com", "claude": "claude.ai"}
_PATHS = {"chatgpt": "/c/", "zai": "/c/", "deepseek": "/a/chat/s/", "claude": "/chat/"}


def message(role, text, message_id=None, final=True):
    return {"id": message_id or str(uuid.uuid4()), "role": role, "text": text, "final": final}


def acknowledge(reply):
    reply.write("Noted.")


class Reply:
    """What a model gets: `asked`, and ways to show things in the page. The turn ends when it returns."""

    def __init__(self, chat, asked):
        self.chat, self.asked = chat, asked
        self.record = message("assistant", "", final=False)

    def show(self, **fields):
        """`thinking`, `tool` (a label, or None) or `text`."""
        with self.chat.changed:
            self.record.update(fields)
            self.chat.changed.notify_all()

    def write(self, text):
        self.show(text=self.record["text"] + text)

    def ask_permission(self, app, details=""):
        """Returns the label of the button that was pressed."""
        self.show(permission={"app": app, "details": details, "id": str(uuid.uuid4())})
        pressed = self.chat.presses.get(timeout=PATIENCE)
        self.chat.pressed.append(pressed)
        self.show(permission=None)
        return pressed


class Chat:
    """`faults` spoil the next sends, one each:

    lose_send    the page times out, and the server never had the message
    lose_answer  the page times out, but the server took it and replied
    drop_stream  the stream breaks part-way, and the server finishes the reply
    stall        the stream goes quiet, and the server finishes the reply
    die          the stream breaks part-way, and so does the reply
    """

    def __init__(self, site, *, project=None, markup="new", model=acknowledge):
        self.site, self.project, self.markup, self.model = site, project, markup, model
        self.id = str(uuid.uuid4())
        self.messages = []
        self.history = 0
        self.arrivals = []  # when each message came, by the wall clock
        self.faults = []
        self.probe_statuses = []  # the next answers of the conversation endpoint
        self.probes = self.loads = self.sends = 0
        self.streaming = False
        self.changed = threading.Condition()
        self.presses, self.pressed = queue.Queue(), []

    @property
    def path(self):
        return (f"/g/{self.project}-my-project" if self.project else "") + _PATHS[self.site] + self.id

    @property
    def url(self):
        return f"https://{HOSTS[self.site]}{self.path}"

    @property
    def asked(self):
        """The user's messages that the server has, apart from those it was made with."""
        return [each["text"] for each in self.messages[self.history :] if each["role"] == "user"]

    def wait_for(self, count):
        until(lambda: len(self.asked) >= count, f"{count} messages")
        return self.asked[count - 1]

    def hold(self, **shown):
        """The next reply stays open until the returned event is set."""
        gate, usual = threading.Event(), self.model

        def held(reply):
            self.model = usual
            reply.show(text="Working on it. ", **shown)
            gate.wait(PATIENCE)
            reply.show(tool=None)
            usual(reply)

        self.model = held
        return gate

    def receive(self, message_id, text, *, finish=True):
        """A message sent twice is kept twice, so that a test can see it."""
        reply = Reply(self, text)
        self.arrivals.append(time.time())
        self.messages += [message("user", text, message_id), reply.record]
        self.streaming = True

        def answer():
            self.model(reply)
            with self.changed:
                reply.record["final"] = finish
                if not finish:
                    reply.record["text"] = half(reply.record["text"])
                self.streaming = False
                self.changed.notify_all()

        threading.Thread(target=answer, daemon=True).start()

    def as_chatgpt_gives_it(self, *, tree):
        records = [
            {
                "id": each["id"],
                "author": {"role": each["role"]},
                "content": {"content_type": "text", "parts": [each["text"]]},
                "recipient": "all",
                "end_turn": each["final"] if each["role"] == "assistant" else None,
            }
            for each in self.messages
        ]
        body = {"current_node": records[-1]["id"], "async_status": 3 if self.streaming else None}
        if not tree:
            return body | {"messages": records}
        parents = [None, *(record["id"] for record in records)]
        nodes = zip(records, parents, strict=False)
        return body | {"mapping": {record["id"]: {"message": record, "parent": up} for record, up in nodes}}


def half(text):
    return text[: len(text) // 2]
