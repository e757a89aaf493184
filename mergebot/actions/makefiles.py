"""The commands that `make` runs for some targets, as far as a plain reading of the Makefile shows."""

import re
from collections import defaultdict
from collections.abc import Iterable

_VARIABLE = re.compile(r"(?:export\s+)?(\w+)\s*[:?]*=\s*(.*)")
_RULE = re.compile(r"([^\s:=#][^:=#]*):(?!=)([^#]*)(?:#.*)?")
_REFERENCE = re.compile(r"(?<!\$)\$[({](\w+)[)}]")
_FOR_EACH = re.compile(r"\$\(\w+:%=([^)]*)\)")  # `$(MODULES:%=test/%)` names the rule `test/%`


def script_of(makefile: str, targets: Iterable[str]) -> str | None:
    """The recipes of the targets and of all that they need. None if one has no rule that can be found."""
    lines = re.sub(r"\\\n\s*", " ", makefile.replace("\r\n", "\n")).split("\n")
    variables = {found[1]: found[2] for line in lines if (found := _VARIABLE.fullmatch(line))}

    def expanded(text: str) -> str:
        """A value that is computed, or given elsewhere, becomes a variable of the shell."""
        return _REFERENCE.sub(lambda one: f"${one[1]}" if "$" in (value := variables.get(one[1], "$")) else value, text)

    needs, recipes, current = defaultdict[str, list[str]](list), defaultdict(list), list[str]()
    for line in lines:
        if line.startswith("\t"):
            for target in current:
                recipes[target].append(expanded(line).lstrip("\t @+-").replace("$$", "$"))
        elif (rule := _RULE.fullmatch(line)) and not _VARIABLE.match(rule[2].strip()):
            current = expanded(rule[1]).split()
            for target in current:
                needs[target] += expanded(_FOR_EACH.sub(r"\1", rule[2])).replace("|", " ").split()
    wanted = list(targets)
    for target in wanted:  # it grows while it is walked
        if target not in needs:
            return None
        wanted += (need for need in needs[target] if need not in wanted)
    return "\n".join(line for target in wanted for line in recipes[target])
