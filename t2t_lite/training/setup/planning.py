"""What a run will train: a new model, a warm-started one, or the one in its directory."""

import dataclasses
import logging

from t2t_lite import registry
from t2t_lite.data_generators.problem import DatasetSplit
from t2t_lite.data_generators.problem_hparams import ProblemHParams, save_problem
from t2t_lite.data_generators.records.stored_data import StoredData
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.importers.opening import open_model
from t2t_lite.importers.pretrained import Options
from t2t_lite.models.t2t_model import T2TModel
from t2t_lite.pipeline.examples import Examples
from t2t_lite.store.atomic import StrPath
from t2t_lite.store.checkpoint import LazyArrays
from t2t_lite.store.model_dir import ModelDir, ModelSettings
from t2t_lite.training.budget import Budget
from t2t_lite.training.request import Request
from t2t_lite.training.setup import automatic, automatic_resnet, upcycling, warm_start

__all__: list[str] = []

# The model that a set of ours is for, by the start of its name. The rest are for Transformers.
_MODEL_OF_A_SET = {
    "attention_lm_base": "attention_lm",
    "attention_lm_moe": "attention_lm_moe",
    "lstm_seq2seq": "lstm_seq2seq",
    "lstm_": "lstm_seq2seq_attention",
    "neural_gpu": "neural_gpu",
    "resnet_": "resnet",
    "xception_": "xception",
}
_WITH_EXPERTS = "transformer_moe"

# The hparams that leave the weights, the optimizer's slots and their meaning as they are.
_MAY_CHANGE = (
    r"learning_rate.*|.*dropout|label_smoothing|weight_decay|clip_grad_norm|"
    r"optimizer_(?!adafactor_factored|adafactor_beta1|yellowfin_window|kfac_largest_factor).*|"
    r"batch_size|use_fixed_batch_size|(min|max)_.*length.*|length_bucket_step|"
    r"eval_drop_long_sequences|sampling_.*|decode_.*|initializer.*|moe_.*_coef|"
    r"augmentation|consistency|pack_dataset"
)
_MAY_CHANGE_AT_A_WARM_START = rf"{_MAY_CHANGE}|optimizer.*|average_decay|freeze|lora_.*"

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Plan:
    """All that decides a run.

    Attributes:
        weights: What it starts from, if not from chance.
        is_warm: Whether those are another model's.
        adds_experts: Whether that model is dense, and this one is not.
        has_new_head: Whether that model had other targets, whose weights are left behind.
        given: The hparams that the user has set.
        chosen: Those that were chosen automatically, and the given ones with them.
    """

    model: str
    hparams_set: str
    hparams: HParams
    problem: ProblemHParams
    examples: Examples
    seed: int
    given: automatic.Choice
    weights: LazyArrays | None = None
    is_warm: bool = False
    adds_experts: bool = False
    has_new_head: bool = False
    chosen: automatic.Choice = dataclasses.field(default_factory=dict)

    @property
    def has_experts(self) -> bool:
        return _has_experts(self.model)

    def settings(self, data: StoredData, directory: ModelDir) -> ModelSettings:
        """Writes the vocabularies, and returns what describes the model with them."""
        names = self.model, self.hparams_set, self.hparams.values(), data.problem_name
        return ModelSettings(
            *names, save_problem(self.problem, directory.path), data.fingerprint, self.seed
        )


def new(data: StoredData, request: Request, budget: Budget, precision: str, workers: int) -> Plan:
    """`workers` machines or GPUs like this one will compute it, in `precision`."""
    model = request.model or usual_model(data, request.hparams_set, request.hparams)
    hparams_set = request.hparams_set or _class_of(model).usual_hparams_set
    hparams = registry.hparams(hparams_set)
    given = hparams._parsed(request.hparams)
    plan = _plan(data, model, hparams_set, hparams.override_from_dict(given), request, given)
    if not request.model and hparams.values().get("moe_layers"):
        plan.model = _WITH_EXPERTS
    if hparams.lora_rank:
        raise UserError("lora_rank adapts a trained model. Name one with --warm_start_from.")
    if not request.hparams_set and len(plan.examples):
        operations = automatic.operations_within(budget, precision) * workers
        plan.chosen = _fitted(plan, operations, budget.steps)
        hparams.override_from_dict(plan.chosen)
    return plan


def model_of_set(name: str) -> str | None:
    """A user's set is for the model that calls it its `usual_hparams_set`."""
    if registry.HPARAMS_SETS.is_built_in(name):
        return next((m for start, m in _MODEL_OF_A_SET.items() if name.startswith(start)), None)
    own = (model for model in registry.MODELS.names() if not registry.MODELS.is_built_in(model))
    return next((model for model in own if _class_of(model).usual_hparams_set == name), None)


def usual_model(data: StoredData, named: str | None, hparams: str) -> str:
    """That for the data, and for the `named` set if there is one."""
    if named and (model := model_of_set(named)):
        return model
    problem = data.problem_hparams(registry.hparams(named or T2TModel.usual_hparams_set))
    if problem.is_autoregressive:
        return "transformer"
    is_open = not named and "moe_" not in hparams
    is_image = problem.feature("inputs").kind == "image" and problem.feature("inputs").length == 1
    return "resnet" if is_open and is_image else "transformer_encoder"


def _fitted(plan: Plan, operations: float, steps: int | None) -> automatic.Choice:
    """The Transformer and the residual network are sized. Any other set only gets its limits."""
    lengths, problem, given = plan.examples.lengths, plan.problem, plan.given
    if plan.hparams_set == T2TModel.usual_hparams_set:
        chosen = automatic.choose(lengths, problem, operations, steps, given)
        return automatic.with_experts(chosen, plan.hparams.moe_k) if plan.has_experts else chosen
    inputs = problem.feature("inputs") if problem.has_inputs else None
    if (
        plan.hparams_set == "resnet_lite"
        and inputs
        and inputs.kind == "image"
        and inputs.length == 1
    ):
        return automatic_resnet.choose(inputs, len(lengths), operations, steps, given)
    return automatic.choose_limits(lengths, problem, given)


def _class_of(model: str) -> type[T2TModel]:
    cls = registry.model(model)
    return cls if issubclass(cls, T2TModel) else T2TModel  # Building it will say what is wrong.


def warm(data: StoredData, request: Request, path: StrPath) -> Plan:
    """A named set gives the hparams of training, and must agree with the model on the others."""
    options = Options(model=None if _has_experts(request.model) else request.model)
    if ModelDir(path).is_t2ts():
        is_described = (ModelDir(path).path / "hparams.json").exists()
        options = dataclasses.replace(
            options,
            data_dir=data.path,
            hparams_set=request.hparams_set,
            hparams="" if is_described else request.hparams,
        )
    origin = open_model(path, options)
    origin.check_weights()
    settings = origin.settings
    named = registry.hparams(request.hparams_set).values() if request.hparams_set else {}
    given = HParams(**named | settings.hparams)._parsed(request.hparams)
    model, may_change, experts = settings.model, _MAY_CHANGE_AT_A_WARM_START, {}
    if not _has_experts(model):
        may_change += "|moe_.*"
        if _has_experts(request.model) or (not request.model and (named | given).get("moe_layers")):
            model, experts = request.model or _WITH_EXPERTS, upcycling.hparams_for(origin, named)
    else:
        settings.check_names(origin.origin, model=request.model)
        named.pop("moe_bias", None)  # The dense model that it once started from has settled that.
    hparams = settings.overridden(origin.origin, named | experts | given, may_change)
    plan = _plan(data, model, request.hparams_set or settings.hparams_set, hparams, request, given)
    plan.adds_experts = bool(experts)
    plan.weights, plan.is_warm = warm_start.weights_for(plan.problem, origin), True
    if plan.weights is None:
        plan.weights, plan.has_new_head = warm_start.without_head(plan.problem, origin), True
        if plan.weights is None:
            raise data.other_vocabulary(path)
        _log.info("The targets are not the model's own, so its last layers start afresh.")
    plan.problem.target_space_id = origin.problem.target_space_id
    if not request.hparams_set and len(plan.examples):
        lengths = plan.examples.lengths
        plan.chosen = experts | automatic.choose_for_fine_tuning(
            lengths, plan.problem, origin, given
        )
        hparams.override_from_dict(plan.chosen)
    _log.info("Starting from %s", origin.origin)
    return plan


def resumed(data: StoredData, request: Request, directory: ModelDir, step: int) -> Plan:
    settings, path = directory.read_settings(), directory.checkpoint_path(step)
    given = settings.parsed(request.hparams)
    hparams = settings.overridden(directory.path, given, _MAY_CHANGE)
    plan = _plan(data, settings.model, settings.hparams_set, hparams, request, given)
    if settings.is_only_imported:  # It meets its data for the first time.
        data.check_ids(open_model(directory.path).problem, hparams, directory.path)
    plan.problem.target_space_id = settings.problem_hparams["target_space_id"]
    plan.seed, plan.weights = settings.random_seed, directory.weights(path)
    _log.info("Resuming from %s", path)
    return plan


def _has_experts(model: str | None) -> bool:
    return bool(model and getattr(registry.model(model), "has_experts", False))


def _plan(
    data: StoredData,
    model: str,
    hparams_set: str,
    hparams: HParams,
    request: Request,
    given: automatic.Choice,
) -> Plan:
    problem = data.problem_hparams(hparams)
    examples = Examples(data, DatasetSplit.TRAIN, problem, hparams)
    return Plan(model, hparams_set, hparams, problem, examples, request.random_seed or 0, given)
