"""analyze compact"""

from spanbench.commands._analysis import open_replay
from spanbench.commands._options import StoreOption


def command(store: StoreOption = None) -> None:
    """Compress the log files of runs that have ended. No figure changes, and it is safe beside running agents.

    Example: analyze compact
    """
    from spanbench.workflows.upkeep import compact
    from spanbench_analyzer.render.figures import counted

    done = compact(open_replay(store))
    sizes = f"from {done.bytes_before / 1e6:,.2f} MB to {done.bytes_after / 1e6:,.2f} MB"
    print(f"Compressed {counted(done.files, 'file')}, {sizes}." if done.files else "Nothing to compress.")
    if done.left:
        print(f"Left {counted(done.left, 'file')} that a run may still add to, or with a damaged line.")
