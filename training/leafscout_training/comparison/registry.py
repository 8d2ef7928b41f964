"""Every system that can be compared, with the accuracy that its papers report."""

from dataclasses import dataclass

from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from leafscout_network.hybrid import Architecture
from leafscout_training.comparison.classical import Classical, Forest, Vote
from leafscout_training.comparison.deployed import Deployed
from leafscout_training.comparison.lvq import Lvq
from leafscout_training.comparison.networks import basic_cnn, caffenet, small_head, ten_layer_cnn
from leafscout_training.comparison.neural import Custom, Method, Transfer
from leafscout_training.comparison.stored import Frozen, Probe
from leafscout_training.comparison.study import System


@dataclass(frozen=True)
class Contender:
    """One row. `reported` is in per cent, with the paper's number in docs/evaluate.md."""

    system: System
    reported: str = ""


_CNN = Custom(basic_cnn, 128)
_FROZEN = Frozen("densenet169.tv_in1k")
_RESNET = "resnet50.a1_in1k"

SHIPPED = "shipped"
SYSTEMS = {
    SHIPPED: Contender(Deployed()),
    "hybrid": Contender(Method(Architecture(), rate=5e-5)),
    "hybrid_no_preprocessing": Contender(Method(Architecture(without=("preprocessing",)), rate=5e-5)),
    "hybrid_cnn": Contender(Method(Architecture(_RESNET, patch_px=224, blocks=None), rate=1e-3), "99.03 [1]"),
    "basic_cnn": Contender(_CNN, "91.42 [1], 94 [2], 93.5 [3]"),
    "ten_layer_cnn": Contender(Custom(ten_layer_cnn, 96), "99.22 [4]"),
    "caffenet": Contender(Custom(caffenet, 227, rate=2e-4), "95 to 96 [5]"),
    "vgg16": Contender(Transfer("vgg16.tv_in1k", rate=1.5e-4, head=small_head), "94.87 [1], 98.79 [4]"),
    "resnet50": Contender(Transfer(_RESNET), "96.54 [1], 99.78 [4]"),
    "densenet121": Contender(Transfer("densenet121.ra_in1k"), "97.21 [1], 99.55 [4]"),
    "densenet169": Contender(Transfer("densenet169.tv_in1k", rate=4e-4), "99.78 [4]"),
    "densenet201": Contender(Transfer("densenet201.tv_in1k", rate=4e-4), "99.67 [4]"),
    "efficientnet_b0": Contender(Transfer("efficientnet_b0.ra_in1k"), "97.84 [1]"),
    "inception_v3": Contender(Transfer("inception_v3.tv_in1k", 299, rate=5e-4), "98.96 [1]"),
    "densenet169_frozen": Contender(_FROZEN, "91 [2]"),
    "vote_hard": Contender(Vote((_CNN, _FROZEN), "hard")),
    "vote_soft": Contender(Vote((_CNN, _FROZEN), "soft")),
    "vote_weighted": Contender(Vote((_CNN, _FROZEN), "weighted"), "95.3 [2]"),
    "forest_fused": Contender(Forest(_CNN, handcrafted=True), "96.3 [3]"),
    "forest_cnn": Contender(Forest(_CNN, handcrafted=False)),
    "forest_handcrafted": Contender(Forest(None, handcrafted=True), "88.4 [3]"),
    "svm": Contender(Classical(lambda _: SVC(kernel="linear", C=1))),
    "knn": Contender(Classical(lambda trial: KNeighborsClassifier(min(15, len(trial.paths("train")))))),
    "extra_trees": Contender(Classical(lambda trial: ExtraTreesClassifier(200, random_state=trial.seed))),
    "lvq": Contender(Classical(lambda _: Lvq())),
    "gmlvq": Contender(Classical(lambda _: Lvq(matrix=True))),
}

ABLATION = {
    "head_whole": Contender(Probe(Architecture())),
    "head_no_attention": Contender(Probe(Architecture(without=("attention",)))),
    "head_no_graph": Contender(Probe(Architecture(without=("graph",)))),
    "head_no_reweighting": Contender(Probe(Architecture(without=("reweighting",)))),
    "head_no_fusion": Contender(Probe(Architecture(without=("fusion",)))),
    "head_linear": Contender(Probe(Architecture(), linear=True)),
}

CONTENDERS = SYSTEMS | ABLATION
