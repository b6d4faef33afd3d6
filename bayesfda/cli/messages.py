"""What the command line says."""

import re

import typer

_OPTION = re.compile(
    r"\b(id|time|value|origin|unit|wide|decimal|date_format|encoding|sheet|method|n_components"
    r"|covariates|noise|family|draws|chains|population|seed|prob|points)=(True)?"
)


def say(text: str, *, err: bool = False) -> None:
    """One line, with no control character from a user's file left to act on the terminal."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text)
    typer.echo(plain, err=err)


def complain(kind: str, problem: object) -> None:
    """An error or a warning, with the library's options spelled as the command line's."""
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}."

    def as_flag(match: re.Match[str]) -> str:
        valued = not match[2] and match.string[match.end() :][:1] not in ("", " ", ",", ".")
        name = "wide-prefix" if match[1] == "wide" and valued else match[1].replace("_", "-")
        return f"--{name}{' ' * valued}"

    say(f"{kind}: {_OPTION.sub(as_flag, str(problem))}", err=True)
