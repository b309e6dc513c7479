"""Discord's rules for what a member may do in a channel."""

VIEW, SEND, ATTACH_FILES, READ_HISTORY = 1 << 10, 1 << 11, 1 << 15, 1 << 16
CONNECT = 1 << 20
MENTION_EVERYONE, MANAGE_THREADS, OPEN_THREADS, SEND_IN_THREADS = 1 << 17, 1 << 34, 1 << 35, 1 << 38


def permissions_in(channel, guild, user_id, role_ids):
    """The roles add up. Then come the overwrites of @everyone, of the roles, and of the person."""
    granted = 0
    for role in guild["roles"]:
        if role["id"] in (guild["id"], *role_ids):
            granted |= int(role["permissions"])
    for targets in ([guild["id"]], role_ids, [user_id]):
        overwrites = [each for each in channel["permission_overwrites"] if each["id"] in targets]
        for overwrite in overwrites:
            granted &= ~int(overwrite["deny"])
        for overwrite in overwrites:
            granted |= int(overwrite["allow"])
    return granted if granted & VIEW else 0
