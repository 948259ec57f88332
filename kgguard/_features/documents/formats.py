"""The kinds of file that are read."""

from typing import Literal

InputFormat = Literal[
    "auto", "jsonl", "json", "csv", "text", "markdown", "html", "docx", "xlsx", "pdf"
]

ENDINGS: dict[str, InputFormat] = {
    ".docx": "docx",
    ".pdf": "pdf",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "text",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
