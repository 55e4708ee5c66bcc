from flwr.serverapp.strategy import FedAvg


class Forgetful(FedAvg):
    """It has no state_dict."""


class Layered(FedAvg):
    by_layer = True

    def aggregate_train(self, server_round, replies):
        self.seen = [
            (reply.metadata.src_node_id, {k: a.shape for k, a in reply.content["arrays"].items()}) for reply in replies
        ]
        return super().aggregate_train(server_round, replies)
