from cubicsim.building.memory import refitted, with_capacity


def resized(model, state, capacity):
    other = with_capacity(model, capacity)
    return other, refitted(state, model, other)
