"""A small generated corpus, to show the whole job offline. Its scores measure nothing."""

import random
import sys
from pathlib import Path

from das_jax.data.examples import Example

# For each label: its number of rows, then English and Chinese clauses that tell it.
_TOPICS = {
    "theft 盗窃": (
        300,
        ("secretly took a wallet", "stole a parked bicycle", "pried a lock and stole a laptop"),
        ("趁人不备窃取钱包", "盗走停放的电动车", "撬锁入室盗走电脑"),
    ),
    "injury 故意伤害": (
        200,
        ("punched a neighbour", "beat a guest with a stick", "kicked a driver and broke a rib"),
        ("挥拳殴打邻居", "持木棍打伤客人", "踢伤司机致其骨折"),
    ),
    "fraud 诈骗": (
        120,
        ("invented an investment", "posed as an officer to get money", "sold forged tickets"),
        ("虚构投资项目", "冒充官员骗取钱款", "出售伪造的门票"),
    ),
    "drunk driving 危险驾驶": (
        80,
        ("drove a car while drunk", "failed a breath test at the wheel", "drove after drinking"),
        ("醉酒驾驶轿车", "驾车时被查出酒精超标", "饮酒后开车上路"),
    ),
    "robbery 抢劫": (
        60,
        ("held a knife and took a wallet", "beat a driver and seized money", "robbed a shop"),
        ("持刀威胁抢走钱包", "殴打司机并劫取钱款", "持械抢劫商店"),
    ),
    "arson 放火": (
        40,
        ("set fire to a barn", "poured petrol and lit it", "burned down a shop"),
        ("点火焚烧谷仓", "泼洒汽油并点燃", "纵火烧毁商店"),
    ),
}
_ENGLISH = (
    "On day {day} of month {month}, near {place}, the defendant {act}. {ending}",
    ("the station", "a market", "the river", "a school", "the old bridge"),
    ("Police arrived that night.", "Two witnesses gave statements.", "The defendant confessed."),
)
_CHINESE = (
    "{month}月{day}日，被告人在{place}附近{act}。{ending}",
    ("火车站", "菜市场", "河边", "学校", "大桥"),
    ("民警当晚赶到现场。", "两名证人提供了证言。", "被告人如实供述了经过。"),
)


def generate() -> list[Example]:
    """Generates the demo corpus, the same every time."""
    rng = random.Random(0)
    examples: list[Example] = []
    for label, (count, *acts) in _TOPICS.items():
        for index in range(count):
            template, places, endings = (_ENGLISH, _CHINESE)[index % 2]
            text = template.format(
                day=rng.randint(1, 28),
                month=rng.randint(1, 12),
                place=rng.choice(places),
                act=rng.choice(acts[index % 2]),
                ending=rng.choice(endings),
            )
            examples.append(Example(text, label, f"generated row {len(examples) + 1}"))
    return examples


if __name__ == "__main__":  # A file to try the commands on: python -m das_jax.data.demo cases.csv
    from das_jax.data.writers import WRITERS, write_records

    out = Path(sys.argv[1] if len(sys.argv) == 2 else "")
    if out.suffix.lower() not in WRITERS or out.exists():
        sys.exit(f"Name one new file that ends in {' or '.join(WRITERS)}.")
    rows = [{"text": text, "label": label} for text, label, *_ in generate()]
    write_records(out, lambda: rows[0], rows)
