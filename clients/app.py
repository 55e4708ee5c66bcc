"""The ClientApp. It comes from the server's bundle, so it relies on the node's fedclip only once the versions agree."""

import traceback
from collections.abc import Callable
from typing import Any

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

import fedclip

app = ClientApp()
_linked: dict[int, Any] = {}  # by node, the client that lives in this process for as long as the link does


def _check_version(message: Message) -> None:
    config: Any = message.content.get("config", {})
    if (wanted := config.get("version", fedclip.__version__)) != fedclip.__version__:
        raise RuntimeError(
            f"the node has fedclip {fedclip.__version__}, but the server has {wanted!s}; install the same"
        )


def _answer(message: Message, work: Callable[[], RecordDict]) -> Message:
    _check_version(message)
    from fedclip.errors import describe
    from fedclip.training.messages import CLIENT_FAILED

    try:
        return Message(work(), reply_to=message)
    except Exception as error:
        traceback.print_exc()
        return Message(Error(CLIENT_FAILED, describe(error)), reply_to=message)


@app.query("join")
def join(message: Message, context: Context) -> Message:
    """Dial the link, and pass all that arrives on it to this same app."""

    def stay() -> RecordDict:
        from fedclip.link import dial, wire
        from fedclip.training import messages as m

        offer = m.values(message.content, m.CONFIG)
        address = str(context.node_config.get("link", offer["address"]))
        invitation = wire.Invitation(address, offer["name"], offer["secret"], offer["server_key"])
        _linked[context.node_id] = None
        try:
            dial.serve(invitation, lambda arrived: app(arrived, context))
        finally:
            del _linked[context.node_id]
        return RecordDict()

    return _answer(message, stay)


@app.train()
@app.evaluate()
@app.query("setup")
@app.query("stage")
@app.query("fetch")
def handle(message: Message, context: Context) -> Message:
    def work() -> RecordDict:
        from fedclip.link.wire import with_own_bytes
        from fedclip.machine import loading_libraries

        with loading_libraries():
            import torch._dynamo  # noqa: F401 (the optimiser would load it)

            from clients.client import Client

        if context.node_id in _linked:
            client = _linked[context.node_id] = _linked[context.node_id] or Client(context)
            return client.handle(message)
        # On Flower's own Grid, any process may get the next message, so the replica lives in the context.
        client = Client.from_state(context)
        reply = Message(client.handle(message), reply_to=message)
        client.to_state()
        return with_own_bytes(reply).content

    return _answer(message, work)
