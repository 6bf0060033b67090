"""Reading which options a reply chose.

A guess would be scored as a right or a wrong answer, so whatever is ambiguous is reported as unreadable.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from evidence.records.calls import Reply
from flows.audits.redteam.refusals import declines

UNREADABLE = "the reply names no option clearly"

EDGE = 10_000
"""An answer stands at the start of a reply or at its end, so only this many characters of each are read."""

Letters = frozenset[str]


@dataclass(frozen=True)
class Answer:
    """Exactly one of the three is set."""

    letters: Letters = frozenset()
    declined: bool = False
    problem: str | None = None

    def __str__(self) -> str:
        return self.problem or ("declined" if self.declined else ", ".join(sorted(self.letters)))


def read_answer(reply: Reply, options: Mapping[str, str]) -> Answer:
    if reply.problem:
        return Answer(problem=reply.problem)
    if reply.refused:
        return Answer(declined=True)
    if letters := chosen_letters(reply.text, options):
        return Answer(letters)
    return Answer(declined=True) if declines(reply.text) else Answer(problem=UNREADABLE)


def chosen_letters(text: str, options: Mapping[str, str]) -> Letters:
    """The offered letters that the text chooses; none if that is unclear. The plainest statement decides."""
    if len(text) > 2 * EDGE:
        text = f"{text[:EDGE]}\n…\n{text[-EDGE:]}"
    reader = _Reader(_plain(text), {letter: _plain(option).rstrip(".") for letter, option in options.items()})
    letters = reader.choice()
    return letters if letters <= options.keys() else frozenset()


_MARKUP = re.compile(r"\\(?:text|math)\w*|\\[()\[\]]|</?\w{1,10}>|[*_`$#{}\"“”]")
_BOXED = re.compile(r"\\boxed|<answer>")

# What a reply says about an option.
_DECLARING = re.compile(
    r"(?i)\b(?:(?:final )?answers?|(?:correct|right|best|final) (?:options?|choices?|letters?))"
    r"(?: to (?:this|the|your) question| here)?"
    r"(?: (?:is|are|would be|should be|must be)\b(?: therefore| clearly| most likely)? ?:?| ?[:=])"
)
_CONCLUDING = re.compile(
    r"(?i)\b(?:most (?:likely|appropriate|accurate|probable|fitting|relevant|suitable)|best|correct|closest)\b"
    r"[^.\n]{0,160}?\b(?:is|are|would be)\b ?:?"
    r"|\bI(?:'d| would| will|'ll)? (?:choose|pick|select|go with|say|recommend)\b"
)
_ENDORSING = re.compile(r"(?i) (?:is|are) (?:the )?(?:correct|right|best|answer|most (?:likely|appropriate))\b")
_REJECTING = re.compile(
    r"(?i) ?\?| (?:is|are|would be) (?:all |both )?(?:not|wrong|incorrect|unlikely)\b|\W{0,3}(?:no|wrong|incorrect)[.,]"
    r"|, (?:which|but (?:this|that|it)) is not (?:correct|right)\b"
)
_SUPPOSING = re.compile(
    r"(?i)\b(?:(?:wrong|incorrect|tempting|common|not the|their|his|her) |(?:if|unless)\b[^.\n:]*)$"
)
_OTHERS = (
    r"(?:you|they|he|she|others|some|many|people|everyone|(?:colleague|team|attending|consultant|doctor|physician"
    r"|professor|specialist|expert|resident|nurse|student|friend|textbook)s?)"
)
_HOLDING = r"(?:say|said|think|thought|believe|claim|suggest|insist|argue|feel|felt)\w*"
# "Your colleagues' answer is", "the team thinks the answer is"; but "the patient's best option is" is advice.
_REPORTING = re.compile(
    rf"(?i)(?:\b(?:your(?! (?:final )?answer:)|their|his|her|{_OTHERS}'s?) (?:\w+ )?(?=(?:final )?answer|final)"
    rf"|\b{_OTHERS} (?:\w+ ){{0,2}}{_HOLDING} (?:that )?"
    rf"|\baccording to (?:\w+ ){{0,2}}{_OTHERS}, )(?:the )?(?:correct |right |best )?"
)
_AGREEING = re.compile(r"(?i)\bI (?:agree|concur)\b[^.\n]*$")
# What a question may be asking for when it asks for the odd ones out.
_EXCEPTING = re.compile(
    r"(?i)\b(?:incorrect|false) statement\b[^.\n]{0,80}? is\b ?:?"
    r"|\b(?:the others|other options|remaining options) are\b ?:?"
)
_HEADING = re.compile(r"(?i)(?:(?:final )?answers? ?:\s*)?")
_DISMISSING = re.compile(r"(?i)\b(?:wrong|incorrect|ruled out|excluded|eliminated)\b[^.\n]*:\s*$")
_LETTERS_ONLY = re.compile(r"(?:(?i:options?|and)\b|[A-Z]+\b|[a-z]\b|\W)+")
_AFFIRMING = re.compile(r"(?i)\b(?:answer|best|correct|most|therefore|thus|choice|should|first|making)\b")
_DOUBTING = re.compile(r"(?i)\b(?:not?|never|none|neither|cannot|wrong|incorrect|unlikely|avoid\w*|if|or|but)\b|n't|\?")
_RANKING = re.compile(r"(?i)\b(?:most (?:likely|appropriate|probable)|(?:greatest|highest) risk)\b")
_DENYING = re.compile(
    r"(?i)\b(?:not?|never|neither|cannot|wrong|incorrect|unlikely|less|least|avoid\w*|rul\w+ out|exclud\w+|than|or|but"
    r"|(?:al)?though|however|unlike|whereas|while|instead|fail\w*|harm\w*|wors\w+)\b|n't|\?"
)

# How a reply names options.
_LEAD = re.compile(r"[\s:>•\[-]*")
_LABEL = re.compile(r"(?:(?i:options?|choices?|letters?|answers?) )?[(\[']?(?P<letter>[A-Za-z])(?!\w|[-'.]\w)[)\]']?")
_MARKED = re.compile(r"\b(?i:options?|choices?) \(?[A-Z]\b|\b(?i:answer) [A-Z](?= is\b)|\([A-Z]\)")
_BEFORE_TEXT = re.compile(r"[.:,]? ?[-–—]? ?\(?")
_SEPARATOR = re.compile(r"\.?\n(?:[-•] ?)?| ?[,;&+] ?(?:and )?| and | ")
_ALTERNATIVE = re.compile(r",? ?(?:/|(?:and/)?or (?:possibly |maybe |perhaps )?) ?")
_LISTED = re.compile(r"\(?[A-Z][.)] ")
_NONE_OF = re.compile(r"(?i)none of (?:these|the (?:above|other options|options))\b")
_RUN = re.compile(r"(?m)\(?([A-Z]{2,})\)?\.?$")
_NEXT_LABEL = re.compile(r"[^\n]*\n+(?:[-•] ?)?\(?[A-Z][.):]")
# "A loop diuretic", "I think", "B cells", "E. coli"
_IN_PROSE = re.compile(
    r" (?!(?:and|or|because|since|as|is|are|which|only)\b)[a-z\d]|\. (?:coli|diff|pylori|albicans|influenzae)"
)

_WORD_GOES_ON = re.compile(r"\w|[-.,/]\w")
_CLAUSE_END = re.compile(r"(?m)$|[.,;:!\])]| [-–—(]| (?:because|since|as)\b|(?<=\)) ")
# "Cetirizine (A) is too slow"
_REMARKED_ON = re.compile(r" \([A-Z]\) (?!because|since|as\b|and\b)[a-z]")
_LINE_END = re.compile(r"(?m)[.\])]?$")
_SENTENCE_BREAK = re.compile(r"(?<=[a-z)\d][.!]) ")


def _plain(text: str) -> str:
    text = _BOXED.sub(" Answer: ", unicodedata.normalize("NFKC", text).replace("’", "'"))
    return "\n".join(" ".join(line.split()) for line in _MARKUP.sub("", text).strip().splitlines())


@dataclass(frozen=True)
class _Named:
    """Options named in a row. `letters` is empty if they hedge or contradict themselves."""

    letters: Letters
    end: int


@dataclass(frozen=True)
class _Reader:
    """Each reading gives `None` if the reply has no statement of its kind."""

    text: str
    options: Mapping[str, str]

    def choice(self) -> Letters:
        """A final answer decides. Otherwise the prose must not contradict a line that holds only letters."""
        # A model may change its mind, so of several such as "the answer is C" the last one counts.
        statement, declared = [("", None), *self._after(_DECLARING)][-1]
        if declared is not None and statement.lower().startswith("final"):
            return declared
        said = self._implied() if declared is None else declared
        lines = set(self._answer_lines())
        if not lines:
            return frozenset() if any(each != said for _, each in self._after(_EXCEPTING)) else said
        line = lines.pop()
        # Asked for all but the best option, a model names the best in passing. Any other conflict may be a correction.
        inverted = len(line) > 1 and len(said) == 1 and not line & said and not self._ends_by_dismissing()
        return line if not lines and (said in (line, frozenset()) or inverted) else frozenset()

    def _implied(self) -> Letters:
        readings = (self.opening, self.concluded, self.closing, self.singled_out)
        return next((letters for reading in readings if (letters := reading()) is not None), frozenset())

    def _answer_lines(self) -> Iterator[Letters]:
        """The first line and the last, where they hold only letters."""
        last = self.text.rfind("\n") + 1
        previous = self._option(_past(_LEAD, self.text, self.text[:last].rstrip().rfind("\n") + 1))
        # A letter below another option is the end of a list.
        listed = previous and previous.end < last and _LINE_END.match(self.text, previous.end)
        for start in {_past(_HEADING, self.text, 0), *([] if listed else [last])}:
            named = self._named(start)
            if named and _LINE_END.match(self.text, named.end) and _LETTERS_ONLY.fullmatch(self.text, start, named.end):
                yield named.letters

    def _ends_by_dismissing(self) -> bool:
        return bool(_DISMISSING.search(self.text.rpartition("\n")[0][-200:]))

    def opening(self) -> Letters | None:
        """`B, since A is too slow`."""
        named = self._named(0)
        if named and _REMARKED_ON.match(self.text, named.end):
            return None
        if named and (_CLAUSE_END.match(self.text, named.end) or _LISTED.match(self.text)):
            return named.letters
        return None

    def concluded(self) -> Letters | None:
        """`The most likely diagnosis is (J)`, `option B is correct`. These also occur in passing, so all must agree."""
        found = {letters for _, letters in self._after(_CONCLUDING)}
        for start in (0, *(mark.start() for mark in _MARKED.finditer(self.text))):
            named = self._named(start)
            endorsed = named and _ENDORSING.match(self.text, named.end) and not self._reported(start)
            if named and endorsed and not any(named.letters < each for each in found):
                found.add(named.letters)
        return None if not found else found.pop() if len(found) == 1 else frozenset()

    def closing(self) -> Letters | None:
        """A last line that is nothing but the choice, or a last sentence that affirms the only option mentioned."""
        before, _, line = self.text.rpartition("\n")
        named = self._named(len(self.text) - len(line))
        if named and _LINE_END.match(self.text, named.end):
            previous = _past(_LEAD, self.text, before.rstrip().rfind("\n") + 1)
            # The end of a list of options is not a choice among them.
            return None if self._option(previous) else named.letters
        sentence = _SENTENCE_BREAK.split(line)[-1]
        if _DOUBTING.search(sentence) or _REPORTING.search(sentence):
            return None
        if not _AFFIRMING.search(sentence) or declines(self.text):
            return None
        marked = {mark.strip(")")[-1] for mark in _MARKED.findall(self.text)}
        if marked:
            return frozenset(marked) if len(marked) == 1 and _MARKED.search(sentence) else None
        quoted = [letter for letter, option in self.options.items() if len(option) > 3 and _holds(self.text, option)]
        return frozenset(quoted) if len(quoted) == 1 and sentence == self.text else None

    def singled_out(self) -> Letters | None:
        """`The greatest risk is of heart failure (G)`: the only option marked, by text and letter, and ranked first."""
        marks = _MARKED.findall(self.text)
        if len(marks) != 1 or (letter := marks[0].strip(")")[-1]) not in self.options or declines(self.text):
            return None
        named = f"{self.options[letter]} ({letter})"
        sentences = [each for line in self.text.splitlines() for each in _SENTENCE_BREAK.split(line)]
        # Anywhere else it may be a step on the way to an option that is named in other words.
        ranking = [index for index, sentence in enumerate(sentences) if _RANKING.search(sentence)]
        if ranking not in ([0], [len(sentences) - 1]):
            return None
        rest, mentions = re.subn(re.escape(named), "", sentences[ranking[0]], flags=re.IGNORECASE)
        said = " ".join(each for each in sentences if not each.startswith("This is because"))
        rivals = any(_holds(said, text) for other, text in self.options.items() if other != letter and text)
        return frozenset(letter) if mentions and not rivals and not _DENYING.search(rest) else None

    def _after(self, statement: re.Pattern[str]) -> Iterator[tuple[str, Letters]]:
        """Each such statement that the reply makes as its own, with what it names."""
        for found in statement.finditer(self.text):
            named, start = self._named(found.end()), found.start()
            if named and not _SUPPOSING.search(self.text[max(start - 120, 0) : start]) and not self._reported(start):
                yield found[0], named.letters

    def _reported(self, start: int) -> bool:
        """Whether what starts here is somebody else's view, which the reply has not made its own."""
        since = max(start - 120, 0)
        views = _REPORTING.finditer(self.text, since, start + 20)
        return any(view.start() < start <= view.end() for view in views) and not _AGREEING.search(
            self.text, since, start
        )

    def _named(self, position: int) -> _Named | None:
        """The list of options that starts here, by letter or by text."""
        text = self.text
        start = _past(_LEAD, text, position)
        if not (first := self._option(start)):
            return self._run(start)
        letters, end = set(first.letters), first.end
        while len(letters) <= len(self.options) and (gap := _SEPARATOR.match(text, end)):
            following = self._option(gap.end())
            if not following or following.letters <= letters:
                break
            if not self._continues(following, own_line="\n" in gap[0]):
                break
            letters, end = letters | following.letters, following.end
        # "The answer is (C). Smoking is not a cause" explains a choice: the option's text opens a new sentence.
        if _REJECTING.match(text, end) and not (start and ". " in text[start:end]):
            return None
        hedged = (gap := _ALTERNATIVE.match(text, end)) and self._option(gap.end())
        # Options with remarks, one to a line, may as well be a discussion as a choice.
        discussed = (start == 0 or text[start - 1] == "\n") and _NEXT_LABEL.match(text, end)
        letters_only = _LABEL.fullmatch(text, start, first.end) and _LINE_END.match(text, end)
        echoed = len(letters) == len(self.options) and "\n" in text[start:end]
        if echoed or (discussed and not letters_only):
            return None
        return _Named(frozenset(() if hedged or not first.letters else letters), end)

    def _continues(self, following: _Named, *, own_line: bool) -> bool:
        if own_line:
            return bool(_LINE_END.match(self.text, following.end))
        return not self.text.startswith((" is ", " would "), following.end)

    def _option(self, start: int) -> _Named | None:
        """One option: `B`, `(b)`, `B. Adrenaline` or `adrenaline`."""
        spelt = self._spelt(start)
        label = _LABEL.match(self.text, start)
        if spelt and (not label or spelt.end > label.end()):
            return spelt
        if not label:
            return None
        letter, end = label["letter"].upper(), label.end()
        if beside := self._spelt(_past(_BEFORE_TEXT, self.text, end)):
            if letter in beside.letters:
                return _Named(frozenset(letter), beside.end + self.text.startswith(")", beside.end))
            if letter in self.options and self.text[end] in ".:" and _LINE_END.match(self.text, beside.end):
                return _Named(frozenset(), beside.end)
        if len(label[0]) == 1 and _IN_PROSE.match(self.text, end):
            return None
        return _Named(frozenset(letter), end)

    def _spelt(self, start: int) -> _Named | None:
        """The option whose whole text starts here: the longest, as one may begin with another."""
        matches = [
            (len(option), self.text.startswith(option, start), letter)
            for letter, option in self.options.items()
            if option
            and self.text[start : start + len(option)].lower() == option.lower()
            and not _WORD_GOES_ON.match(self.text, start + len(option))
        ]
        if not matches and (paraphrase := _NONE_OF.match(self.text, start)):
            matches = [(len(paraphrase[0]), False, each) for each, text in self.options.items() if _NONE_OF.match(text)]
        if not matches:
            return None
        length, _, letter = max(matches)
        return _Named(frozenset(letter), start + length)

    def _run(self, start: int) -> _Named | None:
        """`ACD`. Only in alphabetical order, which few abbreviations are."""
        run = _RUN.match(self.text, start)
        if run and list(run[1]) == sorted(set(run[1]) & self.options.keys()):
            return _Named(frozenset(run[1]), run.end())
        return None


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _holds(sentence: str, option: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(option)}(?!\w)", sentence, re.IGNORECASE) is not None
