"""Input tokens to caption a group in one request, against one request for each caption.

    python -m benchmarks.caption_tokens

Images count as Qwen3-VL counts them, a token for 32x32 pixels. Text is counted with SmolVLM's
tokenizer, which stands in for Qwen's.
"""

from transformers import AutoTokenizer

from ccd.backends.models.loading import ModelSource
from ccd.backends.vlm.chat import Question, Reply, question
from ccd.core.backend_settings import ModelSettings
from ccd.core.prompts import Prompts
from ccd.core.records import Picture
from tests.support.fakes import strategy

PICTURE = Picture(blob="", width=640, height=480, phash="")
ORIGINALS = ["A man in a green shirt is standing next to an elephant."] * 5
REWRITE = (
    "A smiling man with short dark hair and a green polo shirt leans his forehead against a grey "
    "elephant that stands on his right in dim light."
)


def main() -> None:
    tokenizer = ModelSource(ModelSettings().questioner).load(AutoTokenizer)

    def text_tokens(text: str) -> int:
        return len(tokenizer.encode(text))

    def tokens(asked: Question) -> int:
        (message,) = asked.messages(lambda picture: picture.width * picture.height // 32**2 + 2)
        parts = message["content"]
        return sum(part if isinstance(part, int) else text_tokens(part["text"]) for part in parts)

    for twins in (1, 3, 4):
        group = {"strategies": [strategy("red")] * twins}

        def ask(
            name: str, captions: list[str], group: dict = group, twins: int = twins
        ) -> Question:
            return question(
                Prompts(),
                name,
                [PICTURE] * (twins + 1),
                Reply,
                captions=captions,
                given={},
                differences=[()] * twins,
                **group,
            )

        one_each = sum(tokens(ask("caption_write", [caption])) for caption in ORIGINALS)
        write, check = (
            ask("caption_write", ORIGINALS),
            ask("caption_check", [REWRITE] * 5 * (twins + 1)),
        )
        ways = {
            "one request": tokens(write),
            "with the check": tokens(write) + tokens(check),
        }
        print(f"{twins + 1} images: one request for each caption takes {one_each} tokens")
        for way, count in ways.items():
            print(f"  {way}: {count} ({one_each / count:.1f}x fewer)")


if __name__ == "__main__":
    main()
