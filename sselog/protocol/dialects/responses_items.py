"""The output items of the Responses API other than messages and reasoning.

An item either asks the program to act, or tells of work that the provider did. One of a type that
is not known here counts as the provider's work, under the name of its type, so none is dropped.
"""

from sselog.protocol.dialects.base import Json, Piece, as_object, as_text, call_pieces, json_text

_SPEECH = ("message", "reasoning")
_CLIENT_CALLS = (
    "function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call",
    "apply_patch_call", "mcp_approval_request",
)  # fmt: skip
_CLIENT_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_PROVIDER_ARGUMENTS = ("action", "code", "queries", "revised_prompt")
_RESULTS = ("error", "output", "outputs", "results", "result", "tools")
_BOOKKEEPING = frozenset({
    "call_id", "caller", "created_by", "encrypted_content", "execution", "fingerprint", "id",
    "name", "status", "type",
})  # fmt: skip


def is_clients_call(item: Json) -> bool:
    """Return whether the item asks the program to run a tool, or to approve of one."""
    kind = as_text(item.get("type"))
    if as_object(item.get("environment")).get("type") == "container_reference":
        return False  # a shell that the provider hosts
    return kind in _CLIENT_CALLS or (kind.endswith("_call") and item.get("execution") == "client")


def is_providers_work(item: Json) -> bool:
    kind = as_text(item.get("type"))
    return bool(kind) and kind not in _SPEECH and not is_clients_call(item)


def is_result(item: Json) -> bool:
    return as_text(item.get("type")).endswith("_output")


def tool_of(item: Json) -> str:
    return as_text(item.get("name")) or as_text(item["type"]).removesuffix("_call")


def client_arguments(item: Json) -> str:
    for key in _CLIENT_ARGUMENTS:
        if item.get(key):
            return json_text(item[key])
    if item["type"] in _CLIENT_CALLS:
        return ""
    details = _details_of(item)
    return json_text(details) if details else ""


def providers_call(item: Json, key: str) -> list[Piece]:
    known = {name: item[name] for name in _PROVIDER_ARGUMENTS if item.get(name)}
    arguments = item.get("arguments") or known or _details_of(item)
    return call_pieces(key, tool_of(item), item.get("id"), arguments, by_provider=True)


def result_in(item: Json, key: str) -> list[Piece]:
    for name in _RESULTS:
        is_an_image = name == "result" and item["type"] == "image_generation_call"
        if item.get(name) and not is_an_image:
            return [Piece("result", json_text(item[name]), key, by_provider=True)]
    return []


def _details_of(item: Json) -> Json:
    """Return the members of an item that can stand for its arguments."""
    return {
        name: value
        for name, value in item.items()
        if value not in (None, "", []) and name not in _BOOKKEEPING and name not in _RESULTS
    }
