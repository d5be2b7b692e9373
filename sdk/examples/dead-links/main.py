import posixpath
import re
from urllib.parse import unquote, urlsplit

from stagekeep import Input, Outcome, repo, report

CODE = re.compile(r"(`+).*?\1", re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)")


def run(input: Input) -> Outcome:
    there = {"."}
    for path in repo.list_files():
        while path and path not in there:
            there.add(path)
            path = posixpath.dirname(path)
    pages = [path for path in input.files if path.endswith(".md")]
    for page in pages:
        prose = CODE.sub(lambda code: "\n" * code[0].count("\n"), repo.read_text(page, errors="replace"))
        for number, line in enumerate(prose.split("\n"), start=1):
            for url in map(urlsplit, LINK.findall(line)):
                target = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(url.path)))
                if not (url.scheme or url.netloc) and (target.lstrip("/") or ".") not in there:
                    report.error(f"`{url.path}` is not there", path=page, line=number)
    return Outcome.passed(pages=len(pages))
