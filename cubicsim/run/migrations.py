"""x"""


def migrated(setup, checkpoint):
    return checkpoint
