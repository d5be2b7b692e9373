from stagekeep import Input, Outcome, repo, report


def run(input: Input) -> Outcome:
    word = input.config.get("word", "FIXME")
    for path in input.files:
        for number, line in enumerate(repo.read_text(path, errors="replace").split("\n"), start=1):
            if word in line:
                report.error(f"remove this {word}", path=path, line=number)
    return Outcome.passed()
