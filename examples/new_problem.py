"""A problem of your own: numbers to Roman numerals.

t2t-trainer --t2t_usr_dir=examples/new_problem.py --problem=roman_numerals --generate_data \
    --data_dir=runs/roman/data --output_dir=runs/roman/model --train_minutes=1
echo 1987 | t2t-decoder --output_dir=runs/roman/model
"""

from t2t_lite import registry
from t2t_lite.data_generators import text_problems

DIGITS = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]  # In the place of ones.
PLACES = [str.maketrans("IVX", letters) for letters in ("M??", "CDM", "XLC", "IVX")]


@registry.register_problem
class RomanNumerals(text_problems.Text2TextProblem):
    vocab_type = text_problems.VocabType.CHARACTER
    is_generate_per_split = False  # One shard in 101 becomes the dev set.

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for number in range(1, 4000):
            parts = (DIGITS[int(d)].translate(PLACES[i]) for i, d in enumerate(f"{number:04}"))
            yield {"inputs": str(number), "targets": "".join(parts)}

    def eval_metrics(self):
        return ["accuracy", "exact_match"]
