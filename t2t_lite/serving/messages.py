"""The JSON of requests and answers. Its docstrings are part of the OpenAPI description."""

from pydantic import BaseModel, ConfigDict, Field

__all__: list[str] = []


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class DecodeRequest(_Request):
    """Settings that are left out are the server's."""

    inputs: list[str] = Field(description="Lines, or files as data:TYPE;base64,CONTENT.")
    prefixes: list[str] | None = Field(None, description="What each output must begin with.")
    beam_size: int | None = Field(None, description="The width of the search. 1 is greedy.")
    alpha: float | None = Field(None, description="More of it favours longer outputs.")
    n_best: int | None = Field(None, description="How many outputs to give for a line.")
    extra_length: int | None = Field(None, description="How much longer than its input one may be.")
    min_length: int | None = Field(None, description="The fewest ids of an output.")
    max_length: int | None = Field(None, description="The most ids of an output.")
    no_repeat_ngram_size: int | None = Field(None, description="No run of so many comes twice.")
    temperature: float | None = Field(None, description="Above 0, ids are drawn at random.")
    top_k: int | None = Field(None, description="Draws are among so many likeliest ids.")
    top_p: float | None = Field(None, description="And among the fewest with this probability.")
    seed: int | None = Field(None, description="With a line's place, it decides the draws.")
    mbr: int | None = Field(None, description="Picks by mean chrF among so many beams or draws.")
    split_sentences: str | None = Field(None, description="A language to split by, such as en.")


class Output(BaseModel):
    """One result for a line."""

    text: str
    score: float | None = Field(description="The log-probability, over any length penalty.")
    is_cut: bool = Field(description="Whether it met the length limit before it had ended.")
    is_truncated: bool = Field(description="Whether the end of the input was not read.")


class DecodeAnswer(BaseModel):
    outputs: list[list[Output]] = Field(description="For each line, best first; none if blank.")


class ScoreRequest(_Request):
    inputs: list[str] | None = Field(None, description="Left out for a language model.")
    targets: list[str]


class Score(BaseModel):
    """How likely the model finds a target."""

    score: float | None = Field(description="The log-probability, EOS included.")
    pieces: list[str]
    log_probs: list[float | None] = Field(description="That of each piece.")
    is_truncated: bool = Field(description="Whether the end of input or target was not read.")


class ScoreAnswer(BaseModel):
    scores: list[Score]


class AttentionRequest(_Request):
    input: str
    output: str


class AttentionAnswer(BaseModel):
    input_pieces: list[str]
    output_pieces: list[str]
    weights: list[list[float]] = Field(description="A row for each output piece: the heads' mean.")
    alignment: list[tuple[int, int]] = Field(description="Pairs of words: input, output.")


class ModelAnswer(BaseModel):
    inputs: str | None = Field(description="The kind, such as symbol or image; null for none.")
    targets: str
    beam_size: int = Field(description="The default.")
    limits: dict[str, int]


class ErrorAnswer(BaseModel):
    error: str = Field(description="The cause and the cure.")
