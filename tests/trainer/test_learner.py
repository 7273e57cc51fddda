"""The off-policy learner's hand-written updates, held to the papers' losses under autograd and torch's Adam."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform

from rlsweep_trainer.nn.backprop import Backprop, Bfloat16Backprop
from rlsweep_trainer.nn.layers import CPU, Perceptron, aligned
from rlsweep_trainer.off_policy.agent import Agent, Design, HostCritic, HostPolicy
from rlsweep_trainer.off_policy.learner import NOISE_DRAWS, Batch, Learner, Tuning

SIZE, UPDATES = 20, 3
DDPG = Design(inputs=3, actions=2, hidden_sizes=(16, 12))
TD3 = replace(DDPG, critics=2, twins=True)
SAC = replace(TD3, stochastic=True)
PLAIN = Tuning(actor_lr=0.01, critic_lr=0.02, gamma=0.9, tau=0.3)
WARM = replace(PLAIN, temperature=0.4, temperature_lr=0.05, target_entropy=-2)
CASES = {
    "ddpg": (DDPG, PLAIN),
    "one input and one action": (Design(1, 1, (16, 16), "tanh"), PLAIN),
    "no hidden layer": (replace(DDPG, hidden_sizes=()), PLAIN),
    "td3": (TD3, replace(PLAIN, target_noise=0.6, target_noise_clip=0.5, max_grad_norm=0.1)),
    "sac": (SAC, WARM),
    "sac at a fixed temperature": (replace(SAC, actions=1), replace(WARM, temperature_lr=0)),
    "sac with one critic": (replace(DDPG, stochastic=True), replace(WARM, action_l2=0.5)),
    "bounded targets and small actions": (DDPG, replace(PLAIN, target_ranges=((-0.5, 0),), action_l2=1)),
    "a reward for each critic": (
        replace(DDPG, critics=2),
        replace(PLAIN, critic_shares=(0.3, 0.7), target_ranges=((-1, 0.2),)),
    ),
}
every_case = pytest.mark.parametrize(("design", "tuning"), CASES.values(), ids=CASES)


def worn_agent(design, seed):
    """One whose targets differ from its networks, and whose biases are not zero."""
    rng = np.random.default_rng(seed)
    agent = Agent(design, rng)
    for name, array in agent.arrays().items():
        if name.startswith("target") or name.endswith("weights"):
            array += rng.normal(0, 0.2, array.shape)
    return agent


def random_batch(design, seed):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(size=(1 if design.twins else design.critics, 1, SIZE))
    inputs, next_inputs = rng.normal(size=(2, 1, SIZE, design.inputs))
    parts = inputs, rng.uniform(-1, 1, (1, SIZE, design.actions)), rewards, next_inputs, rng.random((1, SIZE)) < 0.7
    return Batch(*(torch.tensor(part, dtype=torch.float32) for part in parts))


def learn(agents, tunings, seeds, device=CPU):
    """With cloning as the extra loss."""
    rngs = [np.random.default_rng(seed) for seed in seeds]
    learner = Learner(agents, tunings, rngs, batch_size=SIZE, updates=UPDATES, device=device)
    parts = zip(*(random_batch(agents[0].design, seed) for seed in seeds), strict=True)
    batch = Batch(*(torch.cat(part, int(index == 2)).to(device) for index, part in enumerate(parts)))
    for _ in range(UPDATES):
        learner.update_critics(batch)
        learner.update_actor(batch.inputs, lambda actions: (actions - batch.actions) * (0.2 / SIZE))
        learner.update_targets()
    return learner


class Textbook:
    def __init__(self, agent, tuning, seed):
        self.design, self.tuning = agent.design, tuning
        self.actor, self.log_factor, *self.critics = (
            torch.tensor(part.weights, dtype=torch.float64, requires_grad=True)
            for part in (agent.actor, agent.temperature, *agent.critics)
        )
        self.target_actor = torch.tensor(agent.target_actor).double()
        self.target_critics = torch.tensor(agent.target_critics).double()
        shape = NOISE_DRAWS, self.design.actions, aligned(SIZE)
        self.noise = iter(torch.tensor(np.random.default_rng(seed).standard_normal(shape, np.float32)).mT[:, :SIZE])
        self.moments = {}

    def descend(self, weights, loss, rate, max_norm=0):
        """Adam as at the end of section 2 of Kingma and Ba."""
        [gradient] = torch.autograd.grad(loss, weights)
        gradient = gradient * min(1, max_norm / gradient.norm()) if max_norm else gradient
        clock, mean, square = self.moments.get(id(weights), (0, 0, 0))
        clock, mean, square = clock + 1, 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        self.moments[id(weights)] = clock, mean, square
        weights.data -= rate * (1 - 0.999**clock) ** 0.5 / (1 - 0.9**clock) * mean / (square.sqrt() + 1e-8)

    def values(self, critics, inputs, actions):
        both = torch.cat([inputs, actions], 1).T[None]
        return torch.stack([self.design.critic(weights[None], both)[0, 0] for weights in critics])

    def act(self, weights, inputs):
        size = self.design.actions
        outputs = self.design.actor(weights[None], inputs.expand(-1, self.design.actor.sizes[0]).T[None])[0].T
        if not self.design.stochastic:
            return outputs[:, :size].tanh(), 0
        normal = Normal(outputs[:, :size], outputs[:, size:].clamp(-20, 2).exp())
        raw = normal.mean + normal.stddev * next(self.noise)
        return raw.tanh(), (normal.log_prob(raw) - TanhTransform().log_abs_det_jacobian(raw, None)).sum(1)

    def update(self, batch):
        design, tuning = self.design, self.tuning
        inputs, actions, rewards, next_inputs, continues = (part.double().squeeze(0) for part in batch)
        temperature = tuning.temperature * (self.log_factor.exp().item() if tuning.temperature_lr else 1)
        following, log_density = self.act(self.actor if design.stochastic else self.target_actor, next_inputs)
        if tuning.target_noise:
            noise = (tuning.target_noise * next(self.noise)).clamp(-tuning.target_noise_clip, tuning.target_noise_clip)
            following = (following + noise).clamp(-1, 1)
        ahead = self.values(self.target_critics, next_inputs, following)
        ahead = ahead.amin(0).expand(2, -1) if design.twins else ahead
        targets = (rewards.view(-1, SIZE) + tuning.gamma * continues * (ahead - temperature * log_density)).detach()
        for target, bounds in zip(targets, tuning.target_ranges, strict=False):
            target.clamp_(*bounds)
        for critic, target in zip(self.critics, targets, strict=True):
            loss = (self.values([critic], inputs, actions)[0] - target).square().mean()
            self.descend(critic, loss, tuning.critic_lr, tuning.max_grad_norm)

        chosen, log_density = self.act(self.actor, inputs)
        values = self.values(self.critics, inputs, chosen)
        values = [values.amin(0)] if design.stochastic else values
        value = sum(share * each for share, each in zip(tuning.critic_shares, values, strict=False))
        loss = (temperature * log_density - value + 0.1 * (chosen - actions).square().sum(1)).mean()
        self.descend(
            self.actor, loss + tuning.action_l2 * chosen.square().mean(), tuning.actor_lr, tuning.max_grad_norm
        )
        if design.stochastic:
            loss = -self.log_factor * (log_density.detach() + tuning.target_entropy).mean()
            self.descend(self.log_factor, loss, tuning.temperature_lr)
        self.target_actor += tuning.tau * (self.actor.detach() - self.target_actor)
        self.target_critics += tuning.tau * (torch.stack(self.critics).detach() - self.target_critics)


@every_case
def test_updates_follow_the_papers(design, tuning):
    agent = worn_agent(design, 1)
    if design.stochastic:
        design.actor.layers(agent.actor.weights[None])[-1][1][..., -1] = 1.9  # so that some spreads pass their limit
    book = Textbook(agent, tuning, 1)
    learn([agent], [tuning], [1]).write_back()
    for _ in range(UPDATES):
        book.update(random_batch(design, 1))
    pairs = [(agent.actor, book.actor), *zip(agent.critics, book.critics, strict=True)]
    for ours, theirs in pairs + [(agent.temperature, book.log_factor)] * design.stochastic:
        # Adam hides a gradient's scale from the weights, but not from its own moments.
        np.testing.assert_allclose(ours.moments[0], book.moments[id(theirs)][1], atol=2e-5, rtol=1e-3)
        np.testing.assert_allclose(ours.weights, theirs.detach(), atol=2e-4)
    np.testing.assert_allclose(agent.target_critics, book.target_critics, atol=2e-4)
    if not design.stochastic:
        np.testing.assert_allclose(agent.target_actor, book.target_actor, atol=2e-4)


@every_case
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("wide", [False, True], ids=["narrow", "wide"])
def test_an_agent_learns_the_same_alone_as_beside_others(design, tuning, wide, precision):
    design = replace(design, precision=precision, hidden_sizes=(130, 64) if wide else design.hidden_sizes)
    alone = worn_agent(design, 1)
    agents = [worn_agent(design, 2), copy.deepcopy(alone), worn_agent(design, 3)]
    every_option = Tuning(1e30, 1e30, 1, 1, 1, 0.1, 0.1, ((-1, 1),), 1, (0.5, 0.5), 1, 1, 1)
    with np.errstate(all="ignore"):
        metrics = learn(agents, [every_option, tuning, PLAIN], [2, 1, 3]).write_back()
    assert learn([alone], [tuning], [1]).write_back() == [metrics[1]]
    np.testing.assert_equal(alone.arrays(), agents[1].arrays())


@pytest.mark.parametrize("sizes", [(5, 130, 64, 2), (3, 6, 4)], ids=str)
@pytest.mark.parametrize(("activation", "error"), [("tanh", 0.02), ("relu", 0.15)])
def test_bfloat16_passes_are_close_to_float32_even_for_large_outputs(sizes, activation, error):
    """Rounding moves a few of ReLU's inputs across its kink, and each of those errs by its whole gradient."""
    network, generator = Perceptron(sizes, activation), torch.Generator().manual_seed(0)
    flat = torch.randn(3, network.size, generator=generator) / 8
    network.layers(flat)[-1][1].add_(500.7)
    exact, rounded = Backprop(network, flat, 64), Bfloat16Backprop(network, flat, 64)
    for name in ("inputs", "output_gradient"):
        getattr(rounded, name).copy_(getattr(exact, name).normal_(generator=generator))
    for passes in (exact, rounded):
        passes.forward()
        passes.backward()
    assert 0 < (exact.outputs - rounded.outputs).abs().max() < 0.01
    pairs = zip(network.blocks(exact.gradient), network.blocks(rounded.gradient), strict=True)
    for wanted, found in (*pairs, (exact.input_gradient(1), rounded.input_gradient(1))):
        assert (found - wanted).norm() < error * wanted.norm()


@every_case
def test_the_host_and_the_device_act_and_judge_alike(design, tuning):
    agent, batch = worn_agent(design, 1), random_batch(design, 1)
    learner = learn([agent], [replace(tuning, tau=1)], [1])
    learner.write_back()
    actions = learner.actions(batch.inputs)
    for policy in (learner.policy(), HostPolicy(design, [agent.actor.weights])):
        np.testing.assert_allclose(policy(batch.inputs.numpy()), actions, atol=1e-5)
    values = learner.target_values(batch.inputs, actions)[:, 0, 0].numpy()
    value = HostCritic(design, agent.arrays())(batch.inputs[0, 0].numpy(), actions[0, 0].numpy())
    assert value == pytest.approx(values.min() if design.twins else values[0], abs=1e-5)


@pytest.mark.parametrize("name", ["td3", "sac", "a reward for each critic"])
def test_updates_read_nothing_back_from_their_device(name, monkeypatch):
    """A meta tensor has no data, so any read that would make CUDA wait raises."""
    design, tuning = CASES[name]
    with monkeypatch.context() as patch:
        # Only the first call, which makes room for the actors on the host.
        patch.setattr(torch.Tensor, "cpu", lambda tensor: (patch.undo(), torch.zeros(tensor.shape))[1])
        learner = learn([worn_agent(design, 1)], [tuning], [1], torch.device("meta"))
    with pytest.raises(NotImplementedError, match="meta tensor"):
        learner.policy()
