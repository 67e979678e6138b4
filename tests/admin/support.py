"""What the tests of the operator's tools share."""


def answer(net, server, *words, **options):
    """Return what ``gamelobby admin --json`` would print for a simulated server."""
    return net.run(server._assembly.commands.answer(*words, **options)).data
