"""Dialogs that look and behave like Claude Code's, and Codex's request to run a command."""

from tests.support.scripted_agent.terminal import Paste

RULE = "─" * 72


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
    """The label that was chosen."""
    cursor = 0
    while True:
        show([*head, *_rows(labels, cursor, **style), "", hint])
        key = keys()
        if key == "esc":
            raise Cancelled
        if key == "enter" or key in (shortcuts or {}):
            return labels[(shortcuts or {}).get(key, cursor)]
        if style.get("numbered", True) and key in map(str, range(1, len(labels) + 1)):
            return labels[int(key) - 1]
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
    head = [RULE, " Bash command", "", f"   {command}", "", " Do you want to proceed?"]
    labels = ["Yes", "Yes, and don't ask again for this command", "No"]
    return menu(show, keys, head, labels, " Esc to cancel · Tab to amend")


def plan(show, keys, labels):
    head = [RULE, " Claude has written up a plan. Would you like to proceed?", ""]
    return menu(show, keys, head, labels, " Enter to confirm · Esc to cancel")


def trust(show, keys, folder):
    head = [
        RULE,
        " Accessing workspace:",
        "",
        f" {folder}",
        "",
        " Is this a project you created or one you trust?",
        "",
    ]
    labels = ["No, exit", "Yes, I trust this folder"]
    return menu(show, keys, head, labels, " Enter to confirm · Esc to cancel", numbered=False) == labels[1]


def form(show, keys, script):
    """`Colour? Red|Blue / Toppings? Ham+Egg`: `|` asks for one, `+` for several, and `~` adds previews."""
    questions = [part.split("? ") for part in script.split(" / ")]
    reviewed = len(questions) > 1 or "+" in script
    answers = []

    def header():
        boxes = "  ".join(
            f"{'☒' if at < len(answers) else '☐'} {text[:8]}" for at, (text, _) in enumerate(questions)
        )
        return [RULE, f"←  {boxes}  ✔ Submit  →" if reviewed else f" {boxes}", ""]

    for text, options in questions:
        answers.append(_page(show, keys, [*header(), f"{text}?", ""], options))
    head = [*header(), "Review your answers", "", "Ready to submit your answers?", ""]
    if reviewed and menu(show, keys, head, ["Submit answers", "Cancel"], "") == "Cancel":
        raise Cancelled
    return answers


def _page(show, keys, head, options):
    several, previews = "+" in options, "~" in options
    labels = options.replace("+", "|").replace("~", "|").split("|")
    own, ticked, cursor, text_row = "", set(), 0, len(labels)
    while True:
        shown = labels if previews else [*labels, own or "Type something" + "." * (not several)]
        if several:
            shown = [f"[{'✔' if at in ticked else ' '}] {label}" for at, label in enumerate(shown)]
        lines = []
        for at, row in enumerate(_rows(shown, cursor)):
            lines += (
                [f"{row:<24}│ {labels[cursor]} │"]
                if previews
                else [row, *["     About it"] * (at < text_row)]
            )
        lines += [f"{'❯' if cursor > text_row else ' '}    Next"] * several
        chat = "  Chat about this" if previews else f"  {len(shown) + 1}. Chat about this"
        show([*head, *lines, RULE, chat, "", "Enter to select · ↑/↓ to navigate · Esc to cancel"])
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
