"""Writing a result as a picture or a report, by the file's extension."""

from typing import IO

from topocli.results.document import Document


def write(result: Document, file: IO[bytes], suffix: str) -> None:
    if suffix == ".xml":
        from topocli.results.gate import write_junit

        write_junit(result.drawing["verdicts"], result["inputs"][0]["source"], file)
    else:
        from topocli.views import pictures

        pictures.save(result, file, suffix)
