"""A Flower app whose idle clients send X3D-M's weights straight back, over each Grid in turn."""

import json
import statistics
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedclip.link import dial, wire
from fedclip.link.grid import LinkGrid
from fedclip.machine import keep_freed_memory
from fedclip.strategies.averaging import mean_of
from fedclip.training import messages as m

VALUES = 3_000_000
server = ServerApp()
client = ClientApp()


@client.train()
def echo(message: Message, _context: Context) -> Message:
    return Message(message.content, reply_to=message)


@client.query("join")
def join(message: Message, context: Context) -> Message:
    keep_freed_memory()
    dial.serve(wire.Invitation(**m.values(message.content, m.CONFIG)), lambda arrived: client(arrived, context))
    return Message(RecordDict(), reply_to=message)


def _round_seconds(grid: Grid, nodes: list[int], rounds: int) -> float:
    mean, times = np.random.default_rng(0).random(VALUES, np.float32), []
    for _ in range(rounds + 1):
        began, content = time.perf_counter(), RecordDict({m.WEIGHTS: m.pack(mean)})
        messages = [Message(content, node, m.TRAIN) for node in nodes]
        replies = grid.send_and_receive(
            messages if isinstance(grid, LinkGrid) else [*map(wire.with_own_bytes, messages)]
        )
        mean = mean_of([m.unpack(reply.content[m.WEIGHTS]) for reply in replies])
        times.append(time.perf_counter() - began)
        mean += 1  # or Flower would find the same bytes in its object store
    return statistics.median(times[1:])


@server.main()
def main(grid: Grid, context: Context) -> None:
    keep_freed_memory()
    while len(everyone := sorted(grid.get_node_ids())) < 4:
        time.sleep(0.2)
    results = {
        f"stock {count}": _round_seconds(grid, everyone[:count], int(context.run_config["rounds"])) for count in (2, 4)
    }
    for name in ("link", "encrypted"):
        with closing(LinkGrid(encrypt=name == "encrypted")) as link:
            offers = {node: RecordDict({m.CONFIG: ConfigRecord(asdict(link.invite(node)))}) for node in everyone}
            grid.push_messages([Message(offer, node, m.JOIN) for node, offer in offers.items()])
            while len(link.get_node_ids()) < len(everyone):
                time.sleep(0.2)
            results |= {f"{name} {count}": _round_seconds(link, everyone[:count], 60) for count in (2, 4)}
    Path(str(context.run_config["out"])).write_text(json.dumps(results))
