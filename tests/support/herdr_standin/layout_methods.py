"""The methods on workspaces, tabs and panes. `a.b` is served by `a_b`."""

import subprocess

from tests.support.herdr_standin.session import Refusal, present

OK = {"type": "ok"}


def _find(things, wanted, kind):
    for thing in things:
        if thing.id == wanted:
            return thing
    raise Refusal(f"{kind}_not_found", f"{kind} {wanted} not found" if wanted else f"no active {kind}")


class LayoutMethods:
    def __init__(self, session, version):
        self.session = session
        self.about = {"version": version, "protocol": 22 if session.newer else 20}

    def workspace(self, workspace_id):
        active = self.session.active
        return _find(self.session.workspaces, workspace_id or (active and active.id), "workspace")

    def tab(self, tab_id):
        return _find(self.session.tabs, tab_id, "tab")

    def pane(self, pane_id):
        focused = self.session.focused
        return _find(self.session.panes, pane_id or (focused and focused.id), "pane")

    def ping(self):
        capabilities = {"live_handoff": True, "detached_server_daemon": True}
        return {"type": "pong", **self.about, "capabilities": capabilities}

    def session_snapshot(self):
        session, focused = self.session, self.session.focused
        snapshot = self.about | {
            "focused_workspace_id": focused and focused.tab.workspace.id,
            "focused_tab_id": focused and focused.tab.id,
            "focused_pane_id": focused and focused.id,
            "workspaces": self.workspace_list()["workspaces"],
            "tabs": self.tab_list()["tabs"],
            "panes": self.pane_list()["panes"],
            "layouts": [
                {
                    "workspace_id": tab.workspace.id,
                    "tab_id": tab.id,
                    "focused_pane_id": tab.active.id,
                    "panes": [{"pane_id": pane.id, "focused": pane is tab.active} for pane in tab.panes],
                }
                for tab in session.tabs
            ],
            "agents": [session.agent_record(pane) for pane in session.agents],
        }
        return {"type": "session_snapshot", "snapshot": present(snapshot)}

    def _open(self, tab, cwd, env, focus, beside=None):
        pane = self.session.add_pane(tab, cwd or (beside and beside.terminal.cwd()), env or {})
        if focus:
            self.session.focus(pane)
        self.session.emit("pane.created", pane=self.session.pane_record(pane))
        return pane

    def _open_tab(self, workspace, label, cwd, env, focus):
        beside = workspace.active and workspace.active.active
        pane = self._open(self.session.add_tab(workspace, label), cwd, env, focus, beside)
        tab = self.session.tab_record(pane.tab)
        self.session.emit("tab.created", tab=tab)
        return {"tab": tab, "root_pane": self.session.pane_record(pane)}

    def workspace_create(self, cwd=None, env=None, focus=False, label=None):
        workspace = self.session.add_workspace(label)
        opened = self._open_tab(workspace, None, cwd, env, focus)
        record = self.session.workspace_record(workspace)
        self.session.emit("workspace.created", workspace=record)
        return {"type": "workspace_created", "workspace": record, **opened}

    def workspace_list(self):
        records = [self.session.workspace_record(workspace) for workspace in self.session.workspaces]
        return {"type": "workspace_list", "workspaces": records}

    def workspace_get(self, workspace_id):
        return {
            "type": "workspace_info",
            "workspace": self.session.workspace_record(self.workspace(workspace_id)),
        }

    def workspace_focus(self, workspace_id):
        self.session.focus(self.workspace(workspace_id).active.active)
        return self.workspace_get(workspace_id)

    def workspace_rename(self, workspace_id, label):
        self.workspace(workspace_id).label = label
        self.session.emit("workspace.renamed", workspace_id=workspace_id, label=label)
        return self.workspace_get(workspace_id)

    def workspace_close(self, workspace_id):
        for pane in self.workspace(workspace_id).panes:
            self.session.close_pane(pane)
        return OK

    def worktree_list(self, cwd=None, workspace_id=None):
        folder = cwd or self.workspace(workspace_id).panes[0].terminal.cwd()
        git = subprocess.run(["git", "-C", folder, "worktree", "list", "--porcelain"], capture_output=True)
        paths = [line[9:] for line in git.stdout.decode().splitlines() if line.startswith("worktree ")]
        if not paths:
            raise Refusal("not_git_worktree", f"{folder} is not in a Git checkout")
        worktrees = [{"path": path} for path in paths]
        return {"type": "worktree_list", "source": {"repo_root": paths[0]}, "worktrees": worktrees}

    def plugin_list(self, plugin_id=None):
        return {"type": "plugin_list", "plugins": []}

    def integration_list(self):
        return {"type": "integration_list", "integrations": []}

    def tab_create(self, workspace_id=None, cwd=None, env=None, focus=False, label=None):
        return {"type": "tab_created", **self._open_tab(self.workspace(workspace_id), label, cwd, env, focus)}

    def tab_list(self, workspace_id=None):
        tabs = (self.workspace(workspace_id) if workspace_id else self.session).tabs
        return {"type": "tab_list", "tabs": [self.session.tab_record(tab) for tab in tabs]}

    def tab_get(self, tab_id):
        return {"type": "tab_info", "tab": self.session.tab_record(self.tab(tab_id))}

    def tab_focus(self, tab_id):
        self.session.focus(self.tab(tab_id).active)
        return self.tab_get(tab_id)

    def tab_rename(self, tab_id, label):
        tab = self.tab(tab_id)
        tab.label = label
        self.session.emit("tab.renamed", tab_id=tab_id, workspace_id=tab.workspace.id, label=label)
        return self.tab_get(tab_id)

    def tab_close(self, tab_id):
        for pane in list(self.tab(tab_id).panes):
            self.session.close_pane(pane)  # with no event for the pane, as in Herdr
        return OK

    def pane_split(self, direction, target_pane_id=None, workspace_id=None, cwd=None, env=None, focus=False):
        beside = self.pane(target_pane_id) if target_pane_id else self.workspace(workspace_id).active.active
        return self.pane_get(self._open(beside.tab, cwd, env, focus, beside).id)

    def pane_move(self, pane_id, destination, focus=False):
        session, pane = self.session, self.pane(pane_id)
        source, label = pane.tab, destination.get("label")
        if destination["type"] == "tab":
            target = self.tab(destination["tab_id"])
        elif destination["type"] == "new_tab":
            target = session.add_tab(
                self.workspace(destination.get("workspace_id") or source.workspace.id), label
            )
        else:
            target = session.add_tab(session.add_workspace(label), destination.get("tab_label"))
        if target.workspace is not source.workspace:
            pane.id = session.next_pane_id(target.workspace)
        pane.tab, target.active = target, target.active or pane
        target.panes.append(pane)
        session.detach(pane, source)
        moved = {
            "previous_pane_id": pane_id,
            "previous_workspace_id": source.workspace.id,
            "previous_tab_id": source.id,
            "pane": session.pane_record(pane),
        }
        session.emit("pane.moved", **moved)
        return {"type": "pane_move", "move_result": {"changed": True, **moved}}

    def pane_list(self, workspace_id=None):
        panes = (self.workspace(workspace_id) if workspace_id else self.session).panes
        return {"type": "pane_list", "panes": [self.session.pane_record(pane) for pane in panes]}

    def pane_get(self, pane_id):
        return {"type": "pane_info", "pane": self.session.pane_record(self.pane(pane_id))}

    def pane_current(self, caller_pane_id=None):
        return self.pane_get(caller_pane_id) | {"type": "pane_current"}

    def pane_focus(self, pane_id):
        self.session.focus(self.pane(pane_id))
        return self.pane_get(pane_id)

    def pane_rename(self, pane_id, label=None):
        self.pane(pane_id).label = label
        return self.pane_get(pane_id)

    def pane_close(self, pane_id):
        self.session.close_pane(self.pane(pane_id), "pane.closed")
        return OK

    def pane_process_info(self, pane_id=None):
        pane = self.pane(pane_id)
        about = {
            "pane_id": pane.id,
            "shell_pid": pane.terminal.pid,
            "foreground_process_group_id": pane.terminal.foreground_group(),
            "foreground_processes": pane.terminal.foreground() or None,
        }
        return {"type": "pane_process_info", "process_info": present(about)}
