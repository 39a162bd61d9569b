"""`vime-jax report`."""

from typing import Any

from vime_jax.report._page import report


def run(folders: list[str], **options: Any) -> None:
    page = report(*folders, **options)
    print(f"The report is {page}, with results.csv, table.tex and its figures beside it.")
