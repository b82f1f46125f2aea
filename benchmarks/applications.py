"""Programs as users write them, with real libraries and odd sizes. Run with `compare.py braze --module applications`.

Programs that branch on their own results, such as adaptive solvers and samplers, use float64. In float32 the last bit
of one comparison can send two correct back ends down different paths.
"""

import diffrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from jax import lax
from numpyro.infer import SVI, Trace_ELBO, autoguide, hmc, util
from workloads import block_params, cross_entropy, dense, integers, layer_norm, normal, workload

F64 = np.float64


def mlp(layers, x):
    for w, b in layers[:-1]:
        x = jnp.tanh(x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


# Differential equations with Diffrax.


def solve(field, solver, end, start, args=None, points=37, tolerance=1e-8):
    return diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        solver,
        t0=0.0,
        t1=end,
        dt0=None,
        y0=start,
        args=args,
        saveat=diffrax.SaveAt(ts=jnp.linspace(0, end, points)),
        stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance),
    ).ys


def lotka_volterra(t, y, rates):
    prey, predators = y
    return jnp.array(
        [rates[0] * prey - rates[1] * prey * predators, rates[3] * prey * predators - rates[2] * predators]
    )


@workload("solvers", 1e-6, x64=True)
def adaptive_tsit5():
    """One predator-prey trajectory, with a few thousand adaptive steps."""

    def fn(start, rates):
        return solve(lotka_volterra, diffrax.Tsit5(), 170.0, start, rates, points=301)

    return fn, (np.ones(2), np.array([1.5, 1.0, 3.0, 1.0]))


@workload("solvers", 1e-6, x64=True)
def stiff_kvaerno5():
    """Robertson's chemical kinetics, with Newton iterations in each step."""

    def robertson(t, y, k):
        slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return jnp.stack([back - slow, slow - fast - back, fast])

    def fn(start, rates):
        return solve(robertson, diffrax.Kvaerno5(), 1e5, start, rates, tolerance=1e-10)

    return fn, (np.array([1.0, 0.0, 0.0]), np.array([0.04, 3e7, 1e4]))


@workload("solvers", 1e-3)
def neural_ode_grad():
    """The gradient through 30 checkpointed steps, for a batch of 23."""

    def loss(layers, starts, targets):
        term = diffrax.ODETerm(lambda t, y, layers: mlp(layers, y))

        def end(start):
            return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0.0, 3.0, 0.1, start, layers, max_steps=64).ys[0]

        return ((jax.vmap(end)(starts) - targets) ** 2).mean()

    return jax.value_and_grad(loss), ([dense(3, 45), dense(45, 45), dense(45, 3)], normal(23, 3), normal(23, 3))


@workload("solvers", 1e-5, x64=True)
def ode_ensemble():
    """203 adaptive solves under vmap."""

    def one(rates):
        return solve(lotka_volterra, diffrax.Dopri5(), 7.0, jnp.ones(2), rates, points=11, tolerance=1e-6)

    return jax.vmap(one), (np.array([1.5, 1.0, 3.0, 1.0]) + normal(203, 4, scale=0.1, dtype=F64),)


@workload("solvers", 1e-3)
def sde_paths():
    """19 paths of a mean-reverting process, with a virtual Brownian tree."""

    def path(key, start):
        noise = diffrax.VirtualBrownianTree(0.0, 1.0, 2**-9, (3,), key)
        diffusion = diffrax.ControlTerm(lambda t, y, _: jnp.diag(0.3 + 0.1 * jnp.cos(y)), noise)
        terms = diffrax.MultiTerm(diffrax.ODETerm(lambda t, y, _: -y), diffusion)
        return diffrax.diffeqsolve(terms, diffrax.Heun(), 0.0, 1.0, 1 / 53, start).ys

    def fn(seed, starts):
        return jax.vmap(path)(jax.random.split(jax.random.key(seed), len(starts)), starts)

    return fn, (np.uint32(5), normal(19, 3))


# Inference with NumPyro, and optimizers from Optax.


def varying_intercepts(group, x, y):
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    spread = numpyro.sample("spread", dist.HalfNormal(1))
    noise = numpyro.sample("noise", dist.Exponential(1))
    slopes = numpyro.sample("slopes", dist.Normal(0, 1).expand([x.shape[1]]).to_event(1))
    with numpyro.plate("groups", 37):
        offsets = numpyro.sample("offsets", dist.Normal(0, 1))
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.Normal(mean + spread * offsets[group] + x @ slopes, noise), obs=y)


def grouped_rows(count, dtype):
    group, x = integers(37, count), normal(count, 5, dtype=dtype)
    return group, x, normal(37, dtype=dtype)[group] + x @ normal(5, dtype=dtype) + normal(count, dtype=dtype)


@workload("inference", 1e-6, x64=True)
def nuts_hierarchical():
    """15 draws of the No-U-Turn sampler, for 45 parameters and 919 rows."""

    def fn(seed, start, *data):
        begin, advance = hmc.hmc(lambda z: util.potential_energy(varying_intercepts, data, {}, z), algo="NUTS")
        state = begin(start, 0, step_size=0.01, adapt_step_size=False, max_tree_depth=6, rng_key=jax.random.key(seed))

        def draw(state, _):
            state = advance(state)
            return state, (state.z, state.num_steps)

        return lax.scan(draw, state, length=15)[1]

    shapes = {"mean": (), "spread": (), "noise": (), "slopes": (5,), "offsets": (37,)}
    start = {name: np.full(shape, 0.3) for name, shape in shapes.items()}
    return fn, (np.uint32(3), start, *grouped_rows(919, F64))


@workload("inference", 1e-3)
def svi_steps():
    """150 steps of variational inference on the same model."""
    data = grouped_rows(1531, np.float32)
    svi = SVI(varying_intercepts, autoguide.AutoNormal(varying_intercepts), numpyro.optim.Adam(0.01), Trace_ELBO())
    initial = svi.init(jax.random.PRNGKey(0), *data)

    def fn(state, *data):
        state, losses = lax.scan(lambda state, _: svi.update(state, *data), state, length=150)
        return svi.get_params(state), losses

    return fn, (jax.device_get(initial), *data)


@workload("inference", 1e-3)
def adam_loop():
    """100 steps of AdamW with clipping and a schedule, on a small regression network."""
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(3e-3, 100)))

    def fn(layers, x, y):
        def step(state, _):
            layers, moments = state
            value, grads = jax.value_and_grad(lambda layers: optax.huber_loss(mlp(layers, x), y).mean())(layers)
            updates, moments = optimizer.update(grads, moments, layers)
            return (optax.apply_updates(layers, updates), moments), value

        (layers, _), losses = lax.scan(step, (layers, optimizer.init(layers)), length=100)
        return layers, losses

    return fn, ([dense(7, 50), dense(50, 30), dense(30, 1)], normal(171, 7), normal(171, 1))


@workload("inference", 1e-6, x64=True)
def lbfgs_loop():
    """25 steps of L-BFGS with a zoom line search, on a multinomial regression."""
    optimizer = optax.lbfgs()

    def fn(w, x, labels):
        def loss(w):
            return optax.softmax_cross_entropy_with_integer_labels(x @ w, labels).mean() + 1e-3 * (w**2).sum()

        def step(state, _):
            w, memory = state
            value, grad = optax.value_and_grad_from_state(loss)(w, state=memory)
            updates, memory = optimizer.update(grad, memory, w, value=value, grad=grad, value_fn=loss)
            return (optax.apply_updates(w, updates), memory), value

        (w, _), losses = lax.scan(step, (w, optimizer.init(w)), length=25)
        return w, losses

    return fn, (np.zeros((61, 7)), normal(1013, 61, dtype=F64) * np.linspace(0.1, 3, 61), integers(7, 1013))


@workload("inference", 1e-3)
def hmm_forward_viterbi():
    """The likelihood and the best path of 3,001 symbols under 27 states."""

    def fn(moves, emissions, symbols):
        moves, evidence = jax.nn.log_softmax(moves), jax.nn.log_softmax(emissions).T[symbols]

        def forward(alpha, seen):
            return jax.nn.logsumexp(alpha[:, None] + moves, axis=0) + seen, None

        def viterbi(best, seen):
            scores = best[:, None] + moves
            best = scores.max(0) + seen
            return best - best.max(), scores.argmax(0)

        likelihood = jax.nn.logsumexp(lax.scan(forward, evidence[0], evidence[1:])[0])
        best, pointers = lax.scan(viterbi, evidence[0], evidence[1:])
        return likelihood, lax.scan(lambda state, row: (row[state], state), best.argmax(), pointers, reverse=True)

    return fn, (normal(27, 27), normal(27, 43), integers(43, 3001))


@workload("inference", 1e-9, x64=True)
def k_means():
    """10 rounds of Lloyd's algorithm: 5,003 points, 13 dimensions, 19 clusters."""

    def fn(points):
        def step(centres, _):
            nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
            counts = jnp.bincount(nearest, length=len(centres))
            return jax.ops.segment_sum(points, nearest, len(centres)) / jnp.maximum(counts, 1)[:, None], counts

        return lax.scan(step, points[:19], length=10)

    return fn, (normal(5003, 13, dtype=F64),)


# Networks with Flax.


def variables_of(model, x):
    """Random variables of the right shapes, without the seconds that compiling `model.init` takes."""
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    return jax.tree.map(lambda leaf: normal(*leaf.shape, scale=float(np.prod(leaf.shape[:-1])) ** -0.5), shapes)


def training_step(model, loss, x, y):
    """One step of SGD with momentum. Adam's first step is the gradient's sign, which would magnify rounding errors."""
    optimizer = optax.sgd(0.01, momentum=0.9)

    def fn(variables, momentum, x, y):
        def objective(params):
            outputs, statistics = model.apply(variables | {"params": params}, x, mutable=["batch_stats"])
            return loss(outputs, y), statistics

        (value, statistics), grads = jax.value_and_grad(objective, has_aux=True)(variables["params"])
        updates, momentum = optimizer.update(grads, momentum)
        return value, optax.apply_updates(variables["params"], updates), momentum, statistics

    variables = variables_of(model, x)
    momentum = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(optimizer.init, variables["params"])
    )
    return fn, (variables, momentum, x, y)


class Tagger(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        return nn.Dense(17)(nn.RNN(nn.GRUCell(75))(nn.Embed(311, 42)(tokens)))


@workload("networks", 1e-3)
def gru_train_step():
    return training_step(Tagger(), cross_entropy, integers(311, 13, 57), integers(17, 13, 57))


class ResNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        def normalized_conv(x, features, size, stride=1):
            x = nn.Conv(features, (size, size), stride, use_bias=False)(x)
            return nn.BatchNorm(use_running_average=False)(x)

        x = nn.relu(normalized_conv(x, 12, 3))
        for features, stride in (12, 1), (22, 2), (44, 2):
            y = normalized_conv(nn.relu(normalized_conv(x, features, 3, stride)), features, 3)
            x = nn.relu(y + (x if stride == 1 else normalized_conv(x, features, 1, stride)))
        return nn.Dense(11)(x.mean((1, 2)))


@workload("networks", 1e-2)
def resnet_train_step():
    """A ReLU whose input is within rounding of zero passes its gradient on one back end and not on the other."""
    return training_step(ResNet(), cross_entropy, normal(7, 27, 27, 3), integers(11, 7))


class UNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        def separable(x, features):
            x = nn.Conv(x.shape[-1], (3, 3), feature_group_count=x.shape[-1])(x)
            return nn.silu(nn.GroupNorm(num_groups=2)(nn.Conv(features, (1, 1))(x)))

        skip = separable(nn.Conv(10, (3, 3))(x), 14)
        x = separable(nn.avg_pool(skip, (2, 2), (2, 2)), 26)
        x = nn.ConvTranspose(14, (3, 3), (2, 2))(x)
        return nn.Conv(1, (1, 1))(separable(jnp.concatenate([x, skip], -1), 10))


@workload("networks", 1e-3)
def unet_train_step():
    """Depthwise and transposed convolutions, with pooling and group norm."""
    return training_step(UNet(), lambda x, y: optax.l2_loss(x, y).mean(), normal(2, 38, 26, 3), normal(2, 38, 26, 1))


class WaveNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(21, (7,), padding="CAUSAL")(x)
        for dilation in 1, 2, 4, 8:
            signal, gate = jnp.split(nn.Conv(42, (3,), kernel_dilation=dilation, padding="CAUSAL")(x), 2, -1)
            x = x + nn.Conv(21, (1,))(jnp.tanh(signal) * nn.sigmoid(gate))
        return nn.Dense(29)(x)


@workload("networks", 1e-3)
def conv1d_train_step():
    """Causal, dilated convolutions along 701 samples."""
    return training_step(WaveNet(), cross_entropy, normal(3, 701, 1), integers(29, 3, 701))


@workload("networks")
def nchw_inference():
    """A network ported from PyTorch, with its channels first."""

    def fn(kernels, x):
        for kernel in kernels:
            x = jax.nn.relu(lax.conv(x, kernel, (1, 1), "SAME"))
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME")
        return x.mean((2, 3))

    kernels = [normal(o, i, k, k, scale=(i * k * k) ** -0.5) for i, o, k in ((3, 18, 5), (18, 35, 3), (35, 50, 3))]
    return fn, (kernels, normal(5, 3, 75, 61))


@workload("networks", 1e-3)
def cached_decoding():
    """45 greedy tokens for each of 3 sequences, from a transformer of 3 layers with a key-value cache."""
    width, heads, length = 120, 5, 45

    def attend(layer, x, cache, position):
        (wq, bq), (wo, bo), (w1, b1), (w2, b2) = layer
        q, k, v = (t.reshape(len(x), heads, -1) for t in jnp.split(layer_norm(x) @ wq + bq, 3, -1))
        keys, values = cache[0].at[:, position].set(k), cache[1].at[:, position].set(v)
        scores = jnp.einsum("bhd,bkhd->bhk", q, keys) * q.shape[-1] ** -0.5
        weights = jax.nn.softmax(jnp.where(jnp.arange(length) <= position, scores, -jnp.inf))
        x = x + jnp.einsum("bhk,bkhd->bhd", weights, values).reshape(x.shape) @ wo + bo
        return x + jax.nn.gelu(layer_norm(x) @ w1 + b1) @ w2 + b2, (keys, values)

    def fn(embedding, positions, layers, first):
        def step(state, position):
            x, caches = embedding[state[0]] + positions[position], []
            for layer, cache in zip(layers, state[1], strict=True):
                x, cache = attend(layer, x, cache, position)
                caches.append(cache)
            logits = layer_norm(x) @ embedding.T
            return (logits.argmax(-1), caches), (logits.argmax(-1), logits.max(-1))

        empty = jnp.zeros((len(first), length, heads, width // heads))
        return lax.scan(step, (first, [(empty, empty)] * len(layers)), jnp.arange(length))[1]

    layers = [block_params(width) for _ in range(3)]
    return fn, (normal(1003, width, scale=0.1), normal(length, width, scale=0.1), layers, integers(1003, 3))


# Higher derivatives.


@workload("derivatives", 1e-3)
def pinn_grad():
    """The gradient of the residual of Burgers' equation, which has second derivatives, at 1,201 points."""

    def residual(layers, t, x):
        def u(t, x):
            return mlp(layers, jnp.stack([t, x]))[0]

        u_x = jax.grad(u, 1)
        return jax.grad(u, 0)(t, x) + u(t, x) * u_x(t, x) - 0.01 * jax.grad(u_x, 1)(t, x)

    def loss(layers, t, x):
        return (jax.vmap(residual, (None, 0, 0))(layers, t, x) ** 2).mean()

    layers = [dense(2, 30), dense(30, 30), dense(30, 30), dense(30, 1)]
    return jax.value_and_grad(loss), (layers, normal(1201), normal(1201))


@workload("derivatives", 1e-9, x64=True)
def cluster_hessian():
    """The Hessian of the Morse energy of 43 atoms."""

    def energy(positions):
        first, second = np.triu_indices(len(positions), 1)
        distances = jnp.linalg.norm(positions[first] - positions[second], axis=-1)
        return ((1 - jnp.exp(1 - distances)) ** 2).sum()

    return jax.hessian(energy), (normal(43, 3, scale=2, dtype=F64),)


# Lattices, stencils and particles.


@workload("lattices")
def lattice_boltzmann():
    """20 steps of D2Q9 flow past a cylinder, on 151x67 cells."""
    velocities = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
    weights = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, np.float32)
    opposite = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])

    def fn(f, solid):
        def step(_, f):
            density = f.sum(-1, keepdims=True)
            u = jnp.einsum("xyq,qd->xyd", f, velocities.astype(np.float32)) / density
            along = jnp.einsum("xyd,qd->xyq", u, velocities.astype(np.float32))
            equilibrium = density * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * (u**2).sum(-1, keepdims=True))
            f = jnp.where(solid[..., None], f[..., opposite], f - 1.2 * (f - equilibrium))
            return jnp.stack([jnp.roll(f[..., q], shift, (0, 1)) for q, shift in enumerate(velocities.tolist())], -1)

        return lax.fori_loop(0, 20, step, f)

    x, y = np.ogrid[:151, :67]
    return fn, (weights * (1 + normal(151, 67, 9, scale=0.01)), (x - 37) ** 2 + (y - 33) ** 2 < 81)


@workload("lattices")
def ising_sweeps():
    """10 checkerboard Metropolis sweeps of 202x150 spins."""

    def fn(seed, spins, beta):
        colours = jnp.indices(spins.shape).sum(0) % 2

        def sweep(spins, key):
            for colour, draws in enumerate(jax.random.uniform(key, (2, *spins.shape))):
                around = sum(jnp.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
                spins = jnp.where((colours == colour) & (draws < jnp.exp(-2 * beta * spins * around)), -spins, spins)
            return spins, spins.mean()

        return lax.scan(sweep, spins, jax.random.split(jax.random.key(seed), 10))

    return fn, (np.uint32(11), (2 * integers(2, 202, 150) - 1).astype(np.int8), np.float32(0.43))


@workload("lattices")
def wave_3d():
    """20 leapfrog steps with a fourth-order Laplacian, on 53x47x61 cells."""

    def laplacian(u):
        padded, total = jnp.pad(u, 2), -7.5 * u
        for axis in range(3):
            for offset, weight in (0, -1 / 12), (1, 4 / 3), (3, 4 / 3), (4, -1 / 12):
                window = [slice(2, -2)] * 3
                window[axis] = slice(offset, offset + u.shape[axis])
                total += weight * padded[tuple(window)]
        return total

    def fn(u, speed):
        def step(state, _):
            before, now = state
            return (now, 2 * now - before + speed**2 * laplacian(now)), now[5, ::4, 7]

        return lax.scan(step, (u, u), length=20)

    return fn, (normal(53, 47, 61), 0.3 + normal(53, 47, 61, scale=0.01))


@workload("lattices")
def game_of_life():
    """30 generations on a torus of 301x423 cells."""

    def step(_, alive):
        cells = alive.astype(jnp.uint8)
        around = sum(jnp.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        return (around == 3) | (alive & (around == 2))

    return lambda alive: lax.fori_loop(0, 30, step, alive), (normal(301, 423) > 0.5,)


@workload("lattices", 1e-8, x64=True)
def conjugate_gradients():
    """100 iterations on a Poisson problem of 131x97 cells."""

    def operator(u):
        padded = jnp.pad(u, 1)
        return 4 * u - padded[2:, 1:-1] - padded[:-2, 1:-1] - padded[1:-1, 2:] - padded[1:-1, :-2]

    return lambda b: jax.scipy.sparse.linalg.cg(operator, b, maxiter=100)[0], (normal(131, 97, dtype=F64),)


@workload("lattices", 1e-3)
def molecular_dynamics():
    """10 steps of 729 Lennard-Jones atoms in a periodic box, after listing up to 45 neighbours of each."""
    side, spacing = 9, 1.15

    def squared_distances(a, b):
        offset = a - b
        return ((offset - side * spacing * jnp.round(offset / (side * spacing))) ** 2).sum(-1)

    def fn(positions, velocities):
        count = len(positions)
        near = (squared_distances(positions[:, None], positions) < 2.15**2) & ~jnp.eye(count, dtype=bool)
        neighbours = jax.vmap(lambda row: jnp.nonzero(row, size=45, fill_value=count)[0])(near)
        real = neighbours < count

        def energy(positions):
            sixth = jnp.where(real, squared_distances(positions[:, None], positions[neighbours]), 1) ** -3
            return jnp.where(real, 2 * (sixth**2 - sixth), 0).sum()

        def step(state, _):
            potential, gradient = jax.value_and_grad(energy)(state[0])
            velocities = state[1] - 0.005 * gradient
            return (state[0] + 0.005 * velocities, velocities), potential

        return lax.scan(step, (positions, velocities), length=10)

    lattice = spacing * np.indices((side,) * 3, np.float32).reshape(3, -1).T
    return fn, (lattice + normal(side**3, 3, scale=0.03), normal(side**3, 3))
