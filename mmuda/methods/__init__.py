"""Adaptation methods, one file each, and the interface they are written against."""

from mmuda.methods.adaptsegnet import AdaptSegNet
from mmuda.methods.adda import ADDA
from mmuda.methods.advent import AdvEnt
from mmuda.methods.afn import AFN
from mmuda.methods.alda import ALDA
from mmuda.methods.balanced_teacher import BalancedTeacher
from mmuda.methods.bcdm import BCDM
from mmuda.methods.bnm import BNM
from mmuda.methods.can import CAN, ICAN
from mmuda.methods.cbst import CBST
from mmuda.methods.cdan import CDAN
from mmuda.methods.clan import CLAN
from mmuda.methods.combined import Combined
from mmuda.methods.dan import DAN
from mmuda.methods.dann import DANN
from mmuda.methods.distil import Distil
from mmuda.methods.hrda import HRDA, TwoScaleSourceOnly
from mmuda.methods.interface.base import Method, Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch, WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.interface.tally import Tally
from mmuda.methods.jada import JADA
from mmuda.methods.jan import JAN
from mmuda.methods.mada import MADA
from mmuda.methods.mcc import MCC
from mmuda.methods.mcd import MCD
from mmuda.methods.mdd import MDD
from mmuda.methods.mean_teacher import MeanTeacher
from mmuda.methods.minent import MinEnt
from mmuda.methods.one_step import OneStep
from mmuda.methods.self_training import SelfTraining
from mmuda.methods.shot import SHOT
from mmuda.methods.source_only import Oracle, SourceOnly
from mmuda.methods.star import STAR, STAROnCLAN
from mmuda.methods.swd import SWD
from mmuda.methods.tat import TAT
from mmuda.methods.tent import TENT
from mmuda.methods.three_steps import ThreeSteps
from mmuda.methods.tpn import TPN

__all__ = [
    "ADDA",
    "AFN",
    "ALDA",
    "BCDM",
    "BNM",
    "CAN",
    "CBST",
    "CDAN",
    "CLAN",
    "DAN",
    "DANN",
    "HRDA",
    "ICAN",
    "JADA",
    "JAN",
    "MADA",
    "MCC",
    "MCD",
    "MDD",
    "SHOT",
    "STAR",
    "SWD",
    "TAT",
    "TENT",
    "TPN",
    "AdaptSegNet",
    "AdvEnt",
    "BalancedTeacher",
    "Batch",
    "Combined",
    "Distil",
    "LabelledBatch",
    "MeanTeacher",
    "Method",
    "MinEnt",
    "Network",
    "OneStep",
    "Oracle",
    "Output",
    "STAROnCLAN",
    "SelfTraining",
    "SourceOnly",
    "Tally",
    "Terms",
    "ThreeSteps",
    "TwoScaleSourceOnly",
    "Update",
    "WeightedBatch",
]
