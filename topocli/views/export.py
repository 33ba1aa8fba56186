"""Writing a result as a picture or a report, by the file's extension."""

from typing import IO

from topocli.results.document import Document


def write(result: Document, file: IO[bytes], suffix: str) -> None:
    if suffix == ".xml":
        from topocli.results.gate import write_junit

        write_junit(result.drawing["verdicts"], result["inputs"][0]["source"], file)
    elif suffix == ".md":
        from topocli.views.markdown import summary

        file.write(summary(result, result.drawing["checked"]).encode())
    elif suffix == ".html":
        from topocli.views.page import render

        file.write(render(result).encode(errors="backslashreplace"))
    else:
        from topocli.views import pictures

        pictures.save(result, file, suffix)
