"""analyze sql"""

from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from spanbench.commands._analysis import open_replay, print_blocks
from spanbench.commands._options import StoreOption

Format = Literal["table", "csv", "json", "parquet"]


def command(
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="SQL, a .sql file, or a ready-made query's name.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Read the query from this file.")] = None,
    format: Annotated[
        Format | None,
        typer.Option(
            case_sensitive=False, help="table, csv, json or parquet. Default: by the ending of --output."
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result here.")] = None,
    store: StoreOption = None,
) -> None:
    """Query the views. Without a query, list the views, their columns and the ready-made queries.

    Example: analyze sql "SELECT mode, median(token_proxy) FROM runs GROUP BY mode"
    """
    from spanbench_analyzer.outputs import query as queries

    if query is None and file is None:
        print_blocks(queries.catalogue(open_replay(store)))
        return
    text = queries.query_text(query, file)
    ending = output.suffix.lower()[1:] if output else ""
    chosen = format or (ending if ending in get_args(Format) else "table")
    if output:
        queries.write_result(open_replay(store), text, chosen, output)
    else:
        print(queries.result_text(open_replay(store), text, chosen), end="")
