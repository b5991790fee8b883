"""Random problems with known solutions. The source and the data are the operators applied to the solution."""

import random
from dataclasses import dataclass


@dataclass
class Case:
    text: str
    tolerance: float


def make_factor(rng, s, periodic, sharpness):
    """A function of a coordinate that runs from 0 to 1."""
    centre, phase = f"{rng.uniform(0.1, 0.9):.3f}", f"{rng.uniform(0, 6):.2f}"
    if periodic:
        wave = f"sin({2 * rng.randint(1, 2)}*pi*{s} + {phase})"
        return rng.choice([f"(0.3 + {wave})", f"exp({wave})", f"1/({1 + 3 / sharpness:.3f} + {wave})"])
    rate = f"{rng.uniform(1, sharpness):.2f}"
    return rng.choice(
        [
            f"sin({rate}*{s} + {phase})",
            f"(0.2 + tanh({rate}*({s} - {centre})))",
            f"exp(-({rate}*({s} - {centre}))^2)",
            f"1/(1 + ({rate}*({s} - {centre}))^2)",
            f"(exp(-2*{rate}*{s}) + {s})",
            f"log({s} + 1/{rate})",
            f"(1 + {s}*({centre} - {s}^2))",
        ]
    )


def make_solution(rng, axes, periodic, is_transient):
    sharpness = {1: 60, 2: 14, 3: 5, 4: 2.5}[len(axes) + is_transient]
    terms = []
    for weight in (1, 0.3):
        factors = [make_factor(rng, f"s{axis}", axis in periodic, sharpness) for axis in axes]
        factors += [make_factor(rng, "st", False, min(sharpness, 8))] * is_transient
        terms.append("*".join([str(weight), *factors]))
    moving = [f"{rng.uniform(-1, 1):.2f}*s{axis}" for axis in axes if axis not in periodic] + ["0.7*st"] * is_transient
    if moving and rng.random() < 0.5:
        terms.append(f"0.5*tanh({rng.uniform(1, sharpness):.2f}*({' + '.join(moving)} - 0.2))")
    return " + ".join(terms)


def make_operator(rng, kind, axes):
    """In the unknown W, with every term of the order of one."""
    terms = [rng.choice(["-L^2*lap(W)", "-L^2*div(k*grad(W))", "-L^2*k*lap(W)"])]
    if kind != "elliptic":
        terms = [f"{rng.choice([1, 0.3, 0.03])}*({terms[0]})", "T*W_t" if kind == "parabolic" else "T^2*W_tt"]
    if kind != "wave" and rng.random() < 0.4:
        terms.append(f"{rng.uniform(-1, 1):.2f}*L*W_{axes[0]}" + rng.choice(["", "*W/A"]))
    terms.append(rng.choice(["W", "k*W", "W + W^3/A^2", "2*W + A*sin(W/A)", "A*exp(W/A/2)"]))
    return " + ".join(terms)


def make_condition(rng, kind):
    kinds = ["W", "W", "dn(W)", "L*dn(W) + 2*W", "L*k*dn(W) + W"]
    return rng.choice(kinds + ["L*dn(W) + W + W^3/A^2"] * (kind != "wave"))


def format_equation(template):
    return f"{template.replace('W', 'u')} = {template.replace('W', 'g')}"


def make_case(seed):
    rng = random.Random(seed)
    kind = ["elliptic", "parabolic", "wave"][seed % 3]
    is_transient = kind != "elliptic"
    axes = "xyz"[: rng.choice([1, 1, 1, 2, 2, 2, 3] if is_transient else [1, 2, 2, 3])]
    periodic = [axis for axis in axes if rng.random() < 0.2]
    digits = rng.randint(3, {1: 10, 2: 10, 3: 10, 4: 5}[len(axes) + is_transient])
    lines = [f"-let {name} = 1e{rng.randint(-6, 6)}" for name in "ALT"[: 2 + is_transient]]
    for axis in axes:
        low, length = rng.choice([0, -0.5, 2]), rng.choice([1, 1, 0.5, 2])
        lines += [f"-domain {axis} = {low}*L..{low + length}*L", f"-let s{axis} = ({axis}/L - {low})/{length}"]
        if axis in periodic:
            lines.append(f"-periodic {axis}")
        else:
            lines += [
                f"-boundary {axis} = {end}*L: {format_equation(make_condition(rng, kind))}"
                for end in (low, low + length)
            ]
    if is_transient:
        lines += ["-time t = 0..T", "-let st = t/T", "-initial u = g" + ", u_t = g_t" * (kind == "wave")]
    lines += [
        f"-let k = 1 + {rng.uniform(0.1, 0.7):.2f}*" + "*".join(f"cos(2*pi*s{axis})" for axis in axes),
        f"-let g = A*({make_solution(rng, axes, periodic, is_transient)})",
        f"-equation {format_equation(make_operator(rng, kind, axes))}",
        "-exact u = g",
    ]
    return Case("\n".join(lines) + "\n", 10.0**-digits)
