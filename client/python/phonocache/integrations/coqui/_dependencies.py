"""Everything that Coqui's cached values depend on, apart from each row's text and audio."""

from typing import Any

from .._support import Framework, describe_function, version_of

COQUI = Framework("coqui-tts", "0.28.0")

# What loading a clip and framing it read of an AudioProcessor.
_AUDIO = (
    *("sample_rate", "resample", "do_trim_silence", "trim_db", "do_sound_norm", "do_rms_norm", "db_level"),
    *("fft_size", "hop_length", "win_length", "stft_pad_mode"),
)
_PITCH = ("pitch_fmin", "pitch_fmax")


def _code(owner: object, *names: str) -> dict[str, Any]:
    return {name: describe_function(COQUI.require(type(owner), name), "TTS") for name in names}


def _phonemizer(phonemizer: Any) -> Any:
    if hasattr(phonemizer, "lang_to_phonemizer"):
        return {language: _phonemizer(each) for language, each in phonemizer.lang_to_phonemizer.items()}
    settings = {
        name.lstrip("_"): value
        for name, value in vars(phonemizer).items()
        if isinstance(value, str | int | float)
    }
    return {
        **settings,
        **_code(phonemizer, "phonemize", "_phonemize"),
        "name": phonemizer.name(),
        "version": str(phonemizer.version()),
        "punctuation": COQUI.require(phonemizer, "_punctuator").puncs,
    }


def special_ids(tokenizer: Any) -> dict[str, int | None]:
    characters = tokenizer.characters
    return {
        name: getattr(characters, f"{name}_id") if getattr(characters, name, None) else None
        for name in ("pad", "blank", "bos", "eos")
    }


def phoneme_config(tokenizer: Any) -> dict[str, Any]:
    characters, cleaner = tokenizer.characters, COQUI.require(tokenizer, "text_cleaner")
    return {
        "coqui-tts": COQUI.version,
        **_code(tokenizer, "text_to_ids", "encode"),
        "cleaner": cleaner and describe_function(cleaner, "TTS"),
        "phonemizer": _phonemizer(tokenizer.phonemizer),
        # As resolved: without is_sorted the order differs from one process to the next.
        "symbols": list(characters.vocab),
        "special": special_ids(tokenizer),
        "add_blank": COQUI.require(tokenizer, "add_blank"),
        "use_eos_bos": COQUI.require(tokenizer, "use_eos_bos"),
    }


def clip_config(dataset: Any, compute: Any, pitch: bool) -> dict[str, Any]:
    methods, settings = (("load_wav", "compute_f0"), _AUDIO + _PITCH) if pitch else (("load_wav",), _AUDIO)
    return {
        "coqui-tts": COQUI.version,
        "librosa": version_of("librosa"),
        "compute": describe_function(compute, "TTS"),
        **_code(dataset.ap, *methods),
        **{name: COQUI.require(dataset.ap, name) for name in settings},
    }
