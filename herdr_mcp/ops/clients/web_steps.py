"""The steps for clients that are set up in their own pages, and reach this computer through an edge."""

from typing import NamedTuple
from urllib.parse import urlsplit

from herdr_mcp.core.settings import Settings
from herdr_mcp.edge.oauth.known_clients import HOME_ASSISTANT
from herdr_mcp.ops.enrolment import remote_enrolment

_APPROVE = "The page that opens shows six digits. Type them into `herdr-mcp connector approve`."


class WebSetup(NamedTuple):
    """What to do, in order. `url` is None until there is an edge that the client can reach."""

    url: str | None
    steps: list[str]


def public_origin(settings: Settings) -> str | None:
    """Return the edge's origin, if it has one that another computer can reach."""
    remote = remote_enrolment(settings)
    origin = remote.origin if remote else settings.public_url
    return None if not origin or urlsplit(origin).hostname in ("localhost", "127.0.0.1", "::1") else origin


def chatgpt_setup(settings: Settings) -> WebSetup:
    """Give the steps of OpenAI's guide to custom MCP servers."""
    origin = public_origin(settings)
    url = f"{origin}/mcp" if origin and origin.startswith("https://") else None
    get_an_edge = (
        "ChatGPT needs a public https address. Get one with `herdr-mcp worker bootstrap`, or put a tunnel in "
        "front of `herdr-mcp up --public-url https://YOUR-TUNNEL`. Each prints the MCP URL."
    )
    steps = [
        "Open https://chatgpt.com/plugins, press +, and choose Add custom MCP server.",
        f"Give {url or 'the MCP URL'} as its URL and choose OAuth. Leave the client id and secret empty.",
        "Create it as a plugin, and install it.",
        _APPROVE,
        "In a new chat, type @ and pick the plugin.",
    ]
    return WebSetup(url, steps if url else [get_an_edge, *steps])


def home_assistant_setup(settings: Settings) -> WebSetup:
    """Give the steps that connect Home Assistant to the conversational tools."""
    origin = public_origin(settings)
    url = origin and f"{origin}/agents/mcp"
    on_the_lan = f"http://THIS-COMPUTER:{settings.edge_port}"
    get_an_edge = (
        "Home Assistant needs an edge that it can reach. Use `herdr-mcp worker bootstrap`, or on your LAN, "
        f"unencrypted: `HERDR_MCP_EDGE_HOST=0.0.0.0 herdr-mcp up --public-url {on_the_lan}`."
    )
    steps = [
        "In Home Assistant, open Settings, Devices & services, Add integration, Model Context Protocol.",
        f"Give {url or 'the address of that edge, followed by /agents/mcp'} as the URL.",
        f"When it asks for credentials, the client id is {HOME_ASSISTANT}. The secret can be any text.",
        _APPROVE,
    ]
    return WebSetup(url, steps if url else [get_an_edge, *steps])


WEB_CLIENTS = {"chatgpt": chatgpt_setup, "home-assistant": home_assistant_setup}
