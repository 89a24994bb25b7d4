"""Dialogs that are laid out, and answer to keys, as Claude Code's and Codex's do."""

from tests.support.scripted_agent.box import RULE
from tests.support.scripted_agent.terminal import Paste

_CODEX_HINT = "  enter select · esc back"
_CLAUDE_HINT = " enter to confirm · esc to cancel"


class Cancelled(Exception):
    pass


def _rows(labels, cursor, *, numbered=True, mark="❯"):
    return [
        f"{mark if at == cursor else ' '} {f'{at + 1}. ' if numbered else ''}{label}"
        for at, label in enumerate(labels)
    ]


def _moved(cursor, key, count):
    return min(max(cursor + {"up": -1, "down": 1}.get(key, 0), 0), count - 1)


def menu(show, keys, head, labels, hint, *, shortcuts=None, **style):
    """The label that was chosen, without a description beside it."""
    cursor, shortcuts = 0, shortcuts or {}
    if style.get("numbered", True):
        shortcuts |= {str(at + 1): at for at in range(len(labels))}
    while True:
        show([*head, *_rows(labels, cursor, **style), "", hint])
        key = keys()
        if key == "esc":
            raise Cancelled
        if key == "enter" or (key in shortcuts and not isinstance(key, Paste)):
            return labels[shortcuts.get(key, cursor)].partition("  ")[0]
        cursor = _moved(cursor, key, len(labels))


def permission(show, keys, kind, command):
    if kind == "codex":
        head = ["  Would you like to run the following command?", "", f"  $ {command}", ""]
        labels = [
            "Yes, proceed (y)",
            "Yes, and don't ask again for this command (p)",
            "No, and tell Codex why (esc)",
        ]
        hint = "  Press enter to confirm or esc to cancel"
        return menu(show, keys, head, labels, hint, shortcuts={"y": 0, "p": 1}, mark="›")
    head = [RULE, " Bash command", "", "╌" * 90, f" {command}", "╌" * 90, "", " Do you want to proceed?"]
    labels = ["Yes", "Yes, and don't ask again for this command", "No"]
    return menu(show, keys, head, labels, " tab to amend · esc to cancel")


def claudes_plan(show, keys, labels):
    plan = ["  " + "╌" * 86, "   1. Do the work", "  " + "╌" * 86]
    head = ["▔" * 90, "   The plan:", *plan, "", "  " + RULE[:86], "   Would you like to proceed?", ""]
    return menu(show, keys, head, labels, _CLAUDE_HINT)


def codexs_plan(show, keys):
    labels = [
        "Yes, implement this plan          Begin the work",
        "Yes, clear context and implement  Begin afresh",
        "No, stay in Plan mode             Think some more",
    ]
    return menu(show, keys, ["• The plan", "", "  Implement this plan?", ""], labels, _CODEX_HINT, mark="›")


def new_conversation(show, keys):
    labels = ["Use current Git worktree  Stay here", "Create new Git worktree   Make another checkout"]
    head = ["  Where should the new conversation run?", ""]
    return menu(show, keys, head, labels, _CODEX_HINT, mark="›")


def review_hooks(show, keys):
    labels = ["Review hooks", "Trust all and continue", "Continue without them"]
    return menu(show, keys, ["  Hooks need review", ""], labels, "  enter confirm · esc skip", mark="›")


def welcome(show, keys):
    show(["Welcome", "", " 1. Read this first.", " 2. And then this.", "", " Press Enter to continue"])
    while keys() != "enter":
        pass


def trust(show, keys, kind, folder):
    """Whether the folder was trusted. Codex takes no digit for an answer, and has no option that refuses."""
    if kind != "codex":
        head = [RULE, " Trust this folder?", "", f" {folder}", ""]
        labels = ["No, exit", "Yes, I trust this folder"]
        return menu(show, keys, head, labels, _CLAUDE_HINT, numbered=False) == labels[1]
    head = [f"  {folder}", "", "  Trust this folder? Its settings can run code.", ""]
    while True:
        rows = _rows(["Trust and continue", "Back to the list of agents"], 0, mark="›")
        show([*head, *rows, "", "  enter continue · esc back · ^c quit"])
        if (key := keys()) in ("enter", "ctrl+c"):
            return key != "ctrl+c"


def form(show, keys, kind, script):
    """`Colour? Red|Blue / Toppings? Ham+Egg`: `|` asks for one, `+` for several, and `~` adds previews."""
    questions = [part.split("? ") for part in script.split(" / ")]
    answers = []

    def tabs():
        names = [text[:8] + " ✔" * (at < len(answers)) for at, (text, _) in enumerate(questions)]
        return [RULE, f"  Ask  {'   '.join(names)}   Submit" if len(names) > 1 else f"  Ask · {names[0]}", ""]

    for at, (text, options) in enumerate(questions):
        if kind == "codex":
            head = [
                f"  Question {at + 1}/{len(questions)} ({len(questions) - at} unanswered)",
                f"  {text}?",
                "",
            ]
            answers.append(_codexs_page(show, keys, head, options.split("|")))
        else:
            answers.append(_claudes_page(show, keys, [*tabs(), f"  {text}?"], options))
    if kind != "codex" and len(questions) > 1:
        head = [*tabs(), *(f"  {answer}" for answer in answers), ""]
        if menu(show, keys, head, ["Submit answers", "Cancel"], _CLAUDE_HINT) == "Cancel":
            raise Cancelled
    return answers


def _codexs_page(show, keys, head, labels):
    labels, cursor, notes = [*labels, "None of the above"], 0, None
    while True:
        rows = [f"  {row}" for row in _rows([f"{label:<19}about it" for label in labels], cursor, mark="›")]
        field = [] if notes is None else [f"  {RULE[:86]}", f"  › {notes or 'Add notes'}", f"  {RULE[:86]}"]
        show([*head, *rows, *field, "", "  tab to add notes | enter to submit answer | esc to interrupt"])
        key = keys()
        if isinstance(key, Paste) or (notes is not None and len(key) == 1):
            notes = (notes or "") + key
        elif key == "tab":
            notes = "" if notes is None else None
        elif key == "esc":
            raise Cancelled
        elif key == "enter":
            return labels[cursor] + (f": {notes}" if notes else "")
        elif key in map(str, range(1, len(labels) + 1)):
            return labels[int(key) - 1]
        else:
            cursor = _moved(cursor, key, len(labels))


def _claudes_page(show, keys, head, options):
    several, previews = "+" in options, "~" in options
    labels = options.replace("+", "|").replace("~", "|").split("|")
    own, ticked, cursor, text_row = "", set(), 0, len(labels)
    while True:
        shown = labels if previews else [*labels, own or "Type something else"]
        if several:
            shown = [f"[{'✔' if at in ticked else ' '}] {label}" for at, label in enumerate(shown)]
        lines = []
        for at, row in enumerate(_rows(shown, cursor)):
            if previews:
                lines.append(f"  {row:<24}│ {labels[cursor]} │")
            else:
                lines += [f"  {row}", *["       about it"] * (at < text_row)]
        lines += [f"  {'❯' if cursor > text_row else ' '}    Submit"] * several
        show([*head, *lines, "", "  ↑/↓ to navigate · enter to select · esc to cancel"])
        key = keys()
        if isinstance(key, Paste) or (len(key) == 1 and cursor == text_row):
            if cursor == text_row:
                own += key
                ticked.add(text_row)
        elif key == "esc":
            raise Cancelled
        elif key == "enter" and not several:
            return [*labels, own][cursor]
        elif key == "enter" and cursor > text_row:
            return ", ".join([*labels, own][at] for at in sorted(ticked))
        elif key in map(str, range(1, len(shown) + 1)):
            if several:
                ticked ^= {int(key) - 1}
            elif previews or int(key) - 1 == text_row:
                cursor = int(key) - 1
            else:
                return labels[int(key) - 1]
        else:
            cursor = _moved(cursor, key, len(shown) + several)
