"""Changes to torch models. `staleness.runner` explains the notation."""

MODEL = """
    --- model.py
    import torch
    from torch import nn
    class Encoder(nn.Module):
        def __init__(self, seed=0):
            super().__init__()
            torch.manual_seed(seed)
            self.embedding = nn.Embedding(256, 4)
            self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=0.0), nn.LeakyReLU(0.1))
            self.register_buffer("mean", torch.zeros(4), persistent=False)
            self.scale = 1.0
        def forward(self, codes):
            return (self.layers(self.embedding(codes)) - self.mean).mean(0) * self.scale
"""

FEATURES = """
    import torch
    from model import Encoder
    model = Encoder().eval()
    @torch.no_grad()
    def compute(text):
        return model(torch.tensor(list(text.encode())))
"""

CHECKPOINT = """
    --- prepare.py
    import torch
    from model import Encoder
    torch.save(Encoder(<<1 => 2>>).state_dict(), "best.pt")
"""

# Batch normalisation in training mode is refused, so another layer has to show the mode.
GAIN = """
    class Gain(torch.nn.Module):
        def forward(self, x):
            return x * (1 + self.training)
    model.layers[1] = Gain().eval()
"""


def after(statement):
    return FEATURES, statement + "\n", MODEL


CASES = {
    "another checkpoint at the same path": (
        *after('model.load_state_dict(torch.load("best.pt"))'),
        CHECKPOINT,
    ),
    "a checkpoint loaded lazily": (
        """
        import functools
        import torch
        from model import Encoder
        @functools.cache
        def get_model():
            model = Encoder()
            model.load_state_dict(torch.load("best.pt"))
            return model.eval()
        def compute(text):
            return get_model()(torch.tensor(list(text.encode()))).detach()
        """,
        MODEL,
        CHECKPOINT,
    ),
    "a checkpoint loaded into a global at the first call": (
        """
        import torch
        from model import Encoder
        model, loaded = Encoder().eval(), False
        def compute(text):
            global loaded
            if not loaded:
                model.load_state_dict(torch.load("best.pt"))
                loaded = True
            return model(torch.tensor(list(text.encode()))).detach()
        """,
        MODEL,
        CHECKPOINT,
    ),
    "eval": (FEATURES, GAIN, "model.<<train => eval>>()\n", MODEL),
    "eval of one layer": (FEATURES, GAIN, "model.layers[1].<<train => eval>>()\n", MODEL),
    "a step of fine-tuning": after("model.layers[0].weight.data += <<0.0 => 0.01>>"),
    "the embedding of a rare symbol": after('model.embedding.weight.data[ord("?")] = <<0.0 => 1.0>>'),
    "a weight beside a float8 buffer": after(
        'model.register_buffer("scales", torch.ones(2).to(torch.float8_e4m3fn))\n'
        "model.layers[0].weight.data += <<0.0 => 0.01>>"
    ),
    "a float8 global": """
        import torch
        SCALES = torch.tensor([1.0, <<2.0 => 4.0>>]).to(torch.float8_e4m3fn)
        def compute(text):
            return SCALES.float() * len(text)
    """,
    "one codebook entry": """
        import torch
        model = torch.nn.Linear(30, 1, bias=False)
        model.weight.data[:] = 1
        model.weight.data[0, 21] = <<1 => 2>>
        def compute(text):
            return model(torch.eye(30)[len(text)]).detach()
    """,
    "one language's head": """
        import torch
        torch.manual_seed(0)
        heads = torch.nn.ModuleDict({"en": torch.nn.Linear(1, 2), "de": torch.nn.Linear(1, 2)})
        heads["de"].bias.data += <<0 => 1>>
        def compute(text):
            return heads["de" if "sea" in text else "en"](torch.tensor([float(len(text))])).detach()
    """,
    "running statistics": after("model.layers[1].running_mean += <<0.0 => 0.5>>"),
    "a buffer outside the state dict": after("model.mean += <<0.0 => 0.5>>"),
    "a plain attribute": after("model.scale = <<1.0 => 2.0>>"),
    "a layer's setting": after("model.layers[2].negative_slope = <<0.1 => 0.2>>"),
    "another activation": after("model.layers[2] = torch.nn.<<Tanh => Sigmoid>>()"),
    "a layer less": after("model.layers = model.layers[:<<3 => 2>>]"),
    "half precision": after("model.to(torch.<<float32 => bfloat16>>)"),
    "a forward hook": after("model.layers.register_forward_hook(lambda _, given, out: out * <<2 => 3>>)"),
    "forward": (FEATURES, MODEL.replace(".mean(0)", ".<<mean => amax>>(0)")),
    "the layer that a hook taps": (
        """
        import torch
        from model import Encoder
        model, taps = Encoder().eval(), {}
        model.layers[<<0 => 2>>].register_forward_hook(lambda _, given, out: taps.update(out=out))
        def compute(text):
            model(torch.tensor(list(text.encode())))
            return taps["out"].detach()
        """,
        MODEL,
    ),
    "a model in a dict of modules": (
        """
        import torch
        from model import Encoder
        hparams = {"lr": 0.1, "modules": torch.nn.ModuleDict({"ssl": Encoder(<<1 => 2>>)}).eval()}
        def compute(text):
            return hparams["modules"].ssl(torch.tensor(list(text.encode()))).detach()
        """,
        MODEL,
    ),
    "a window in a transform without parameters": """
        import torch
        class Spectrogram(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("window", torch.hann_window(400, periodic=<<True => False>>))
            def forward(self, signal):
                return torch.stft(signal, 400, window=self.window, return_complex=True).abs()[:8, 0]
        transform = Spectrogram()
        def compute(text):
            return transform(torch.tensor(list(text.encode()) * 30).float())
    """,
    "centroids in a tensor": """
        import torch
        CENTROIDS = torch.tensor([32.0, 100.0, <<110.0 => 120.0>>])
        def units(codes):
            return (codes[:, None] - CENTROIDS).abs().argmin(1)
        def compute(text):
            return units(torch.tensor(list(text.encode())))
    """,
    "a traced model at the same path": (
        """
        import torch
        model = torch.jit.load("traced.pt")
        def compute(text):
            return model(torch.tensor([float(len(text))])).detach()
        --- prepare.py
        import torch
        torch.manual_seed(<<1 => 2>>)
        torch.jit.trace(torch.nn.Linear(1, 2), torch.ones(1)).save("traced.pt")
        """,
    ),
    "weights in safetensors, read in the body": """
        from safetensors.numpy import load_file
        def compute(text):
            return load_file("model.safetensors")["weight"] * len(text)
        --- prepare.py
        import numpy as np
        from safetensors.numpy import save_file
        save_file({"weight": np.full(2, <<1.0 => 2.0>>)}, "model.safetensors")
    """,
    "a model of self": (
        """
        --- train.py
        import phonocache
        import torch
        from manifest import read_rows
        from model import Encoder
        class Speaker(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.encoder = Encoder(<<1 => 2>>)
            @phonocache.connect().memoize("$name")
            @torch.inference_mode()
            def forward(self, text):
                return self.encoder(torch.tensor(list(text.encode())))
        speaker = Speaker().eval()
        values = [speaker(row["text"]) for row in read_rows()]
        """,
        MODEL,
    ),
    "autocast as a helper's decorator": """
        import torch
        @torch.autocast("cpu", enabled=<<False => True>>)
        def project(size):
            return torch.full((1, 1), size / 7) @ torch.ones(1, 1)
        def compute(text):
            return project(len(text)).item()
    """,
}
