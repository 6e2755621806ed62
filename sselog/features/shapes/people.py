"""Invented test identities, each hard for redaction in its own way.

The domains and phone numbers are from ranges reserved for examples and fiction, and the card
numbers are test numbers.
"""

from typing import NamedTuple


class Person(NamedTuple):
    label: str  # what is printed instead of any text
    name: str
    email: str
    phone: str
    card: str
    ordinary: str  # words that must survive, close to the name where that is possible

    @property
    def identifiers(self) -> tuple[str, ...]:
        return (self.name, self.email, self.phone, self.card, _KEY)

    @property
    def known_names(self) -> tuple[str, ...]:
        """What a program would pass as the session's identifiers. The rules must find the rest."""
        return (self.name, *self.name.split())


_KEY = "sk-" + "test0Qx7" * 4
_WORDS = "please rename the module and run its 12 checks before noon"

PEOPLE = (
    Person("accents", "Zoë Åkerblömová", "zoë.åkerblömová@example.org", "+1 415 555 0142",
           "4111 1111 1111 1111", _WORDS),
    Person("apostrophes", "D'Arcy O’Quillfeather", "d'arcy.o'quill@example.com", "(212) 555-0117",
           "5555-5555-5555-4444", "it's the team's turn and they won't wait"),
    Person("cyrillic", "Ярина Звездопадова", "ярина@пример.test", "+44 20 7946 0958",
           "4012888888881881", "пожалуйста проверь этот файл и запусти тесты"),
    Person("chinese", "欧阳霁岚", "霁岚@例子.test", "+44 7700 900123",
           "3782 822463 10005", "请 检查 这个 文件 然后 运行 测试"),
    Person("arabic", "نسرين القمرزادة", "nasrin+log@mail.example.net", "020 7946 0301",
           "6011 1111 1111 1117", "من فضلك افحص هذا الملف ثم شغّل الاختبارات"),
    Person("devanagari", "चंद्रिमा तारावाले", "चंद्रिमा@उदाहरण.test", "+61 2 5550 0134",
           "5105105105105100", "कृपया यह फ़ाइल जाँचें और परीक्षण चलाएँ"),
    Person("ordinary-words", "Will Page", "will@example.com", "303.555.0175",
           "4242 4242 4242 4242", "we will turn the page and hope the goodwill holds"),
    Person("short", "Al Ng-Vo", "a@example.io", "+1-646-555-0199",
           "3530111333300000", "all along the final signal was strong and normal"),
)  # fmt: skip
