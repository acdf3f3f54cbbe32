"""Changes to what classes and functions declare beside their code. `staleness.runner` explains the notation."""

import textwrap


def made(declaration, value):
    imports = "import collections, dataclasses, inspect, typing\n"
    compute = f"def compute(text):\n    print('computing')\n    return text + str({value})\n"
    return imports + textwrap.dedent(declaration).strip() + "\n" + compute


def dataclass(fields, value, options=""):
    return made(f"@dataclasses.dataclass({options})\nclass Audio:\n    {fields}", value)


def model(body, value):
    return made(f"import pydantic\nclass Audio(pydantic.BaseModel):\n    {body}", value)


CASES = {
    "the order of a dataclass's fields": dataclass(
        "<<hop => size>>: int; <<size => hop>>: int", "Audio(2, 8).hop"
    ),
    "a default of a dataclass with slots": dataclass("hop: int = <<2 => 3>>", "Audio().hop", "slots=True"),
    "how a dataclass compares": dataclass("hop: int", "Audio(2) == Audio(2)", "eq=<<True => False>>"),
    "a field that is not compared": dataclass(
        "hop: int = dataclasses.field(compare=<<True => False>>)", "Audio(2) == Audio(3)"
    ),
    "a field's metadata": dataclass(
        "hop: int = dataclasses.field(metadata={'most': <<2 => 3>>})",
        "dataclasses.fields(Audio)[0].metadata['most']",
    ),
    "a field's type": dataclass(
        "hops: list[<<int => float>>]", "dataclasses.fields(Audio)[0].type.__args__[0](2)"
    ),
    "a default of a named tuple": made(
        "class Audio(typing.NamedTuple): hop: int = <<2 => 3>>", "Audio().hop"
    ),
    "a default of an untyped named tuple": made(
        "Audio = collections.namedtuple('Audio', 'hop', defaults=[<<2 => 3>>])", "Audio().hop"
    ),
    "a type behind a text": made(
        "Hop = <<int => float>>\nclass Audio: hop: 'Hop'", "typing.get_type_hints(Audio)['hop'](2)"
    ),
    "the order of a literal": made(
        "Voice = typing.Literal[<<'en', 'de' => 'de', 'en'>>]", "typing.get_args(Voice).index('en')"
    ),
    "a class's hints": made("class Audio: hop: <<int => float>>", "typing.get_type_hints(Audio)['hop'](2)"),
    "a class's annotations": made("class Audio: hop: <<int => float>>", "Audio.__annotations__['hop'](2)"),
    "a function's annotations": made(
        "def frames(hop: <<int => float>>): pass", "inspect.signature(frames).parameters['hop'].annotation(2)"
    ),
}

HARMLESS = {
    "the order of a field's choices": dataclass(
        "voice: typing.Literal[<<'en', 'de' => 'de', 'en'>>] = 'en'", "Audio().voice"
    ),
    "a field's help": dataclass(
        "hop: int = dataclasses.field(default=2, metadata={'help': '<<Hop => The hop>>'})", "Audio().hop"
    ),
}

# These need the frameworks' environment.
OF_LIBRARIES = {
    "a type that converts": model("hop: <<int => float>>", "Audio(hop='2').hop"),
    "a default": model("hop: int = <<2 => 3>>", "Audio().hop"),
    "a default behind a constructor": model(
        "hop: int = <<2 => 3>>\n    def __init__(self): super().__init__()", "Audio().hop"
    ),
    "a private default": model("_hop: int = <<2 => 3>>", "Audio()._hop"),
    "a factory": model("hops: list = pydantic.Field(default_factory=lambda: [<<2 => 3>>])", "Audio().hops"),
    "a validator in a type": model(
        "hop: typing.Annotated[int, pydantic.AfterValidator(lambda hop: hop * <<2 => 3>>)]",
        "Audio(hop=2).hop",
    ),
    "the field of a validator": model(
        """hop: int; size: int
    @pydantic.field_validator("<<hop => size>>")
    def doubled(cls, value): return 2 * value""",
        "Audio(hop=2, size=3).hop",
    ),
    "a model that is defined later": model(
        "window: 'Window'\nclass Window(pydantic.BaseModel): hop: int = <<2 => 3>>",
        "Audio(window={}).window.hop",
    ),
    "a new type": model("hop: typing.NewType('Hop', <<int => float>>)", "Audio(hop='2').hop"),
    "a validated call": made(
        "import pydantic\n@pydantic.validate_call\ndef hop(given: <<int => float>>): return given", "hop('2')"
    ),
    "a default of attrs": made(
        "import attrs\n@attrs.define\nclass Audio: hop: int = <<2 => 3>>", "Audio().hop"
    ),
}
