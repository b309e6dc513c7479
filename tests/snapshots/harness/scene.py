"""Makes a snapshot test of a scene."""


def scene(play):
    """`play` gets a `Team`. No snapshot is compared, or updated, while a message has a fault."""

    async def test(team, snapshot):
        await play(team)
        assert not team.transcript.faults, "\n".join(team.transcript.faults)
        assert str(team.transcript) == snapshot

    return test
