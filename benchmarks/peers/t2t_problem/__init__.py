"""Multi30k as a problem of the original Tensor2Tensor. `--tmp_dir` holds its plain files."""

from tensor2tensor.data_generators import text_problems
from tensor2tensor.utils import registry


@registry.register_problem
class TranslateEndeMulti30k(text_problems.Text2TextProblem):
    approx_vocab_size = 2048
    is_generate_per_split = True

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        stem = f"{tmp_dir}/{'train' if dataset_split == 'train' else 'val'}"
        return text_problems.text2text_txt_iterator(f"{stem}.en", f"{stem}.de")
