from tfregress.blocks.runtime import Team


def current_team() -> Team:
    return Team()
