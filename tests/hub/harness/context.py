"""For the parts that the daemon starts beside the hub, such as its health port."""


def context_of(hub):
    return hub._queue._context
