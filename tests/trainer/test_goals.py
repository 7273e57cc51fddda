"""Known answers for hindsight, rewards and learning progress."""

import math

import numpy as np
import pytest
import torch

from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.algorithms.goal_gail import REWARDS, discriminator_loss
from rlsweep_trainer.algorithms.music import information
from rlsweep_trainer.goals.buffer import ARRIVED, FAILED, Episode, EpisodeBuffer, Hindsight
from rlsweep_trainer.goals.demonstrations import thinned
from rlsweep_trainer.goals.progress import Outcomes, progress, shares
from rlsweep_trainer.goals.trial import cloning_gradient
from rlsweep_trainer.goals.view import Layout
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.off_policy.learner import Batch
from rlsweep_trainer.settings import resolve
from tests.trainer.contract.goals import POINT, ROOMS, SKILLS, TASKS

RNG = np.random.default_rng
PICKING = {"algorithm": "goal-gail", "env": "rlsweep/PickAndPlace-v0"}


def counting(length, first=0, ending=0):
    """The achieved goal and the state count the steps, and the desired goal is −1."""
    times = first + np.arange(length + 1.0)
    return Episode(np.stack([times, -np.ones(length + 1), times], 1), times[:-1, None], ending)


def filled(*episodes, capacity=100):
    buffer = EpisodeBuffer(Layout(1, 1), 1, capacity)
    for episode in episodes:
        buffer.add(episode)
    return buffer


def drawn_from(buffer, hindsight):
    rng = RNG(0)
    return buffer.draw(rng, buffer.pick(rng, (20_000,)), hindsight)


def prepared(parameters, cycles=1):
    """A trial that has played but not learned, and its last lesson."""
    settings = resolve(parameters)
    trial = trial_class(settings)(settings, 1)
    for env in trial.envs:
        env.begin(0)
    return trial, [trial.prepare(RNG(cycle), CPU) for cycle in range(cycles)][-1]


@pytest.mark.parametrize(
    ("hindsight", "chances"),
    [
        (Hindsight("future", 0.8), {(0, 1): 1 / 4, (0, 2): 1 / 4, (1, 2): 1 / 2}),
        (Hindsight("future", 0.8, goal_first=True), {(0, 1): 1 / 2, (0, 2): 1 / 4, (1, 2): 1 / 4}),
        (Hindsight("final", 0.8), {(0, 2): 1 / 2, (1, 2): 1 / 2}),
        (Hindsight("none", 0.8), {}),
    ],
)
def test_goals_come_from_later_in_the_same_episode(hindsight, chances):
    drawn = drawn_from(filled(counting(2), counting(2, first=10)), hindsight)
    (times, goals, _), new = drawn.observations.T, drawn.relabelled
    assert np.array_equal(drawn.following, drawn.observations + np.array([1, 0, 1]))
    assert np.array_equal(drawn.actions[:, 0], times)
    assert np.array_equal(goals != -1, new)
    assert np.array_equal(goals[new] // 10, times[new] // 10)
    found = {pair: np.mean(new & (times % 10 == pair[0]) & (goals % 10 == pair[1])) for pair in chances}
    assert found == pytest.approx({pair: 0.8 * chance for pair, chance in chances.items()}, abs=0.015)
    assert new.mean() == pytest.approx(sum(found.values()))


def test_failure_ends_an_episode_under_any_goal_and_arrival_only_under_its_own():
    drawn = drawn_from(
        filled(counting(2, 0, FAILED), counting(2, 10, ARRIVED), counting(2, 20)), Hindsight("final", 0.5)
    )
    times = drawn.observations[:, 0]
    assert np.array_equal(drawn.terminal, (times == 1) | ((times == 11) & ~drawn.relabelled))


def test_only_whole_episodes_are_replayed_also_after_restoring(tmp_path):
    buffer, again = filled(*(counting(4, 10 * n) for n in range(5)), capacity=12), filled(capacity=12)
    for name, path in buffer.replay.files(tmp_path).items():
        path.rename(tmp_path / name)
    again.replay.arrays()["replay.span"][:] = buffer.replay.arrays()["replay.span"]
    again.restore(tmp_path)
    for each in buffer, again:
        assert set(drawn_from(each, Hindsight()).actions[:, 0]) == {30, 31, 32, 33, 40, 41, 42, 43}
    with pytest.raises(SweepError, match="12 steps does not fit"):
        buffer.add(counting(12))


def test_a_reward_is_for_the_next_state_and_targets_are_clipped_to_what_it_allows():
    trial, _ = prepared(POINT | {"algorithm": "her", "max_episode_steps": 50, "buffer_size": 5000}, 20)
    drawn = trial.draw(RNG(0), (1, 4000))
    [rewards] = trial.rewards(drawn, CPU)
    away = [
        np.linalg.norm(seen[..., :2] - seen[..., 2:4], axis=-1) > 0.1 for seen in (drawn.following, drawn.observations)
    ]
    assert np.array_equal(rewards, -1.0 * away[0])
    assert not np.array_equal(*away)
    assert (trial.tuning().gamma, *trial.tuning().target_ranges[0]) == pytest.approx((0.98, -50, 0))


def test_replay_favours_goals_that_took_some_doing():
    def share(still_weight):
        change = {"algorithm": "her", "max_episode_steps": 50, "buffer_size": 5000, "still_weight": still_weight}
        trial, _ = prepared(POINT | change, 20)
        drawn = trial.draw(RNG(0), (2, 2000))
        assert drawn.relabelled.mean() == pytest.approx(0.8, abs=0.03)
        return (trial.shortfalls(drawn.observations) > 0)[drawn.relabelled].mean()

    assert share(0.1) > 5 * share(1) > 0


@pytest.mark.parametrize(("terminal_goals", "highest"), [(True, 2), (False, 20)])
def test_a_positive_reward_has_its_own_highest_return(terminal_goals, highest):
    trial, _ = prepared(ROOMS | {"mode": "her", "goal_weight": 2, "gamma": 0.9, "terminal_goals": terminal_goals})
    assert trial.tuning().target_ranges[0] == pytest.approx((0, highest))


def test_inputs_are_clipped_and_standardised_with_a_floor():
    trial, _ = prepared(POINT | {"algorithm": "her"})
    trial.goal_moments.state[1:] = [[1, 1], [4, 1e-8]]
    trial.state_moments.state[1:] = [[100], [2500]]
    seen = trial.frozen().view(np.array([[0, 1, 3, 1.02, 0, 150, 1000, -1000, 100, 100]]))
    assert seen[0] == pytest.approx([1.5, 2, 1, 2, -2, 1, 2, -5, 0, 0], abs=1e-4)


def test_the_forms_of_the_imitation_reward():
    found = {name: form(np.array([math.log(3)]))[0] for name, form in REWARDS.items()}
    expected = {"negative": math.log(0.75), "gail": math.log(4), "airl": math.log(3), "normalized": 0.75}
    assert found == pytest.approx(expected)


def test_the_discriminators_loss():
    expert, agent, slope = torch.tensor([[1.0, 0]]), torch.tensor([[0, 0.25]]), torch.tensor([[3.0], [4]])
    loss = discriminator_loss(lambda x: x @ slope, expert, agent, torch.tensor([[0.3]]), penalty=10)
    assert loss.item() == pytest.approx((math.log1p(math.exp(-3)) + math.log1p(math.e)) / 2 + 10 * (5 - 1) ** 2)


def test_imitation_decays_in_the_reward_or_in_the_actors_attention():
    def at_cycle_four(**change):
        trial, _ = prepared(ROOMS | {"gail_decay": 0.5, "gail_clip": 0.01} | change)
        trial.iterations = 2
        drawn = trial.draw(RNG(0), (1, 40))
        return trial.rewards(drawn, CPU), drawn.terminal, trial.tuning().critic_shares

    [total], reached, _ = at_cycle_four()
    assert total == pytest.approx(reached - 0.25 * 0.1 * 0.01)
    (goal, imitation), reached, critic_shares = at_cycle_four(two_critics=True)
    assert (goal == reached).all() and imitation == pytest.approx(-0.1 * 0.01) and critic_shares == (0.75, 0.25)


@pytest.mark.parametrize(
    ("change", "own", "experts"),
    [({}, 0.8, 0.8), ({"mode": "gail"}, 0, 0.8), ({"relabel_expert": False}, 0.8, 0), ({"mode": "bc"}, 0.8, 0.8)],
)
def test_who_is_relabelled(change, own, experts):
    trial, _ = prepared(ROOMS | change)
    relabelled = trial.draw(RNG(0), (400, 12)).relabelled
    assert (relabelled[:, :7].mean(), relabelled[:, -5:].mean()) == pytest.approx((own, experts), abs=0.04)


def test_cloning_pulls_on_the_experts_rows_and_the_filter_spares_what_the_critic_prefers():
    class Critic:
        def target_values(self, inputs, actions):
            return actions[None, ..., 0]

    _, lesson = prepared(ROOMS | {"mode": "her-bc", "bc_weight": 2})
    shown = torch.tensor([1.0] * 15 + [-1] * 2).expand(2, 17)[..., None]
    batch, unfiltered = Batch(None, shown, None, None, None), torch.tensor([[True], [False]])
    gradient = cloning_gradient(Critic(), batch, torch.from_numpy(lesson.cloning), unfiltered, 0 * shown)
    expected = [[0] * 12 + [-1, -1, -1, 1, 1], [0] * 12 + [-1, -1, -1, 0, 0]]
    np.testing.assert_allclose(gradient[..., 0] / (2 * 2 * 0.9 / 17), expected, atol=1e-6)


def test_hindsight_clones_only_the_steps_before_a_relabelled_goal_is_reached():
    trial, _ = prepared(ROOMS | {"mode": "her", "hindsight_cloning": 3, "env_kwargs": {"threshold": 0.1}})
    drawn = trial.draw(RNG(0), (1, 200))
    away = np.linalg.norm(drawn.observations[..., :2] - drawn.observations[..., 2:4], axis=-1) > 0.1
    assert np.array_equal(trial.cloning(drawn), 3 * (away & drawn.relabelled))


def test_goals_of_a_pool_take_turns_and_an_episode_may_carry_on():
    trial, _ = prepared(
        ROOMS | {"mode": "her", "goal_pool": 3, "goal_repeats": 2, "carry_on": True, "buffer_size": 99}, 12
    )
    paths = trial.buffer.paths()
    goals = [tuple(path[0, 2:4]) for path in paths]
    assert goals[::2] == goals[1::2] and set(goals[:6]) == set(goals[6:]) and len(set(goals)) == 3
    np.testing.assert_array_equal([path[-1, :2] for path in paths[:-1]], [path[0, :2] for path in paths[1:]])
    assert thinned(np.array([[0], [0.3], [0.6], [0.9], [0.1]]), 0.5).tolist() == [[0], [0.6]]


def test_idle_experts_jitter_and_penalties():
    plain, _ = prepared(ROOMS)
    change = {"idle_expert_rate": 1, "goal_jitter": 0.3, "distance_weight": 2, "far_goal_penalty": 3}
    trial, _ = prepared(ROOMS | change | {"mode": "her-bc", "goal_weight": 0, "far_goal_distance": 5})
    before, drawn = plain.draw(RNG(0), (1, 200)), trial.draw(RNG(0), (1, 200))
    moved = np.abs(drawn.observations - before.observations)[0, :200].max(1)
    assert 0.25 < moved.max() <= 0.3001 and not moved[~drawn.relabelled[0, :200]].any()
    assert (drawn.following[0, 200:, :2] == drawn.observations[0, 200:, 2:4]).all() and not drawn.actions[0, 200:].any()
    now, then = (
        np.linalg.norm(seen[0, :, :2] - seen[0, :, 2:4], axis=1) for seen in (drawn.observations, drawn.following)
    )
    apart = np.linalg.norm(trial.frozen().samples(drawn.observations[0]) - drawn.actions[0], axis=1)
    assert trial.rewards(drawn, CPU)[0][0] == pytest.approx(-2 * then - 3 * apart * (now > 5), abs=1e-4)


def test_progress_is_absolute_and_sets_the_shares():
    assert progress(np.array([1, 1, 0, 0, 1, 1]), 2) == progress(np.array([1, 1, 0, 0]), 300) == 0.5
    assert progress(np.array([1]), 300) == 0
    assert shares(np.array([0.3, 0.1, 0, 0]), 0.4) == pytest.approx([0.55, 0.25, 0.1, 0.1])
    assert shares(np.zeros(4), 0.4) == pytest.approx([0.25] * 4)


def test_goals_are_drawn_where_competence_is_changing():
    outcomes, rng = Outcomes([slice(0, 2)], 2), RNG(0)
    for time, goal in enumerate(rng.random((300, 2))):
        assert time != 200 or outcomes.promising_goal(0, 300, rng) is None
        outcomes.add(0, goal, goal[1] > 0.5 and time > 150)
    assert np.mean([outcomes.promising_goal(0, 300, rng)[1] > 0.5 for _ in range(100)]) > 0.7


def test_curious_replays_an_episode_for_each_task_that_it_moved_and_judges_that_task_alone():
    trial, _ = prepared(TASKS | {"max_episode_steps": 2, "env_kwargs": {"distractors": 1}, "still_weight": 1}, 4)
    trial.buffer.moved[:, 2:4] = False
    drawn = trial.draw(RNG(0), (1, 500))
    seen, tasks = drawn.following[0], drawn.following[0, :, -3:].argmax(1)
    assert set(tasks[drawn.relabelled[0]]) == {0, 2}
    distances = np.linalg.norm((seen[:, :6] - seen[:, 6:12]).reshape(-1, 3, 2), axis=2)
    assert np.array_equal(trial.rewards(drawn, CPU)[0][0], -1.0 * (distances[np.arange(500), tasks] > 0.1))
    shown = trial.view(seen)[:, :12].reshape(-1, 2, 3, 2).any((1, 3))
    assert np.array_equal(shown, np.eye(3, dtype=bool)[tasks])


def test_each_expert_is_trained_in_its_turn_on_its_own_task():
    trial, _ = prepared(TASKS | {"structure": "task_experts", "task_selection": "random"})
    for trial.iterations in range(3):
        before = [agent.updates for agent in trial.agents]
        type(trial).iterate([trial], CPU)
        assert np.flatnonzero(np.subtract([agent.updates for agent in trial.agents], before)) == [trial.iterations]
        assert (trial.draw(RNG(0), (1, 50)).observations[..., -6:].argmax(-1) == trial.iterations).all()


def test_the_estimate_of_mutual_information():
    scores = torch.tensor([[0.5, 0.1], [-0.2, 0.4]]).atanh()
    assert information(scores).item() == pytest.approx(0.3 - math.log((math.exp(-0.2) + math.exp(0.4)) / 2))


def test_intrinsic_rewards_add_up_and_a_still_object_earns_no_control():
    change = {"algorithm": "music", "num_skills": 3, "task_weight": 2, "max_episode_steps": 1, "judge_lr": 0}
    trial, _ = prepared(SKILLS | change)
    trial.learned()["classifier.weights"][:] = 0
    drawn = trial.draw(RNG(0), (2, 20))
    expected = 2 * trial.task_rewards(drawn.following) + 0.5 * math.log(1 / 3) - 1
    assert trial.rewards(drawn, CPU)[0] == pytest.approx(expected, abs=1e-3)


def test_the_object_is_told_apart_however_far_the_environments_goal():
    trial, _ = prepared(SKILLS | {"algorithm": "diayn", "env": ROOMS["env"], "env_kwargs": {"goal": [20, 20]}}, 3)
    seen = trial.standardized(np.vstack(trial.buffer.paths()))[:, trial.object]
    assert seen.std(0) == pytest.approx([1, 1], abs=0.5)


def test_without_a_task_skills_see_no_goal():
    _, lesson = prepared(SKILLS | {"algorithm": "diayn"})
    assert not lesson.inputs[..., :4].any() and (lesson.inputs[..., -5:].sum(-1) == 1).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"algorithm": "her", "env": "Pendulum-v1"}, "her needs a goal environment"),
        ({"algorithm": "her", "env": "FetchPush-v1"}, "its successor is FetchPush-v4"),
        ({"algorithm": "her", "env": "FetchPush-v4", "buffer_size": 50}, "must hold a whole episode"),
        ({"algorithm": "her", "env": "FetchPush-v4", "replay_k": 4}, "did you mean relabel_ratio"),
        ({"algorithm": "curious", "env": "FetchPush-v4"}, "several tasks"),
        ({"algorithm": "goal-gail", "env": "FetchPush-v4"}, "has no expert"),
        ({"algorithm": "goal-gail", "env": "FetchPushDense-v4", "mode": "her"}, "needs a sparse reward"),
        ({"algorithm": "goal-gail", "env": "FetchPush-v4", "mode": "her", "goal_pool": 9}, "that takes a goal"),
        (PICKING | {"carry_on": True}, "can start anywhere"),
        (PICKING | {"discriminator_agent": "queried"}, "can start anywhere"),
        (PICKING | {"discriminator_expert": "queried"}, "can start anywhere"),
        (PICKING | {"polyak": 0.95}, "set tau"),
        (ROOMS | {"two_critics": True}, "needs a gail_decay below 1"),
        (ROOMS | {"gail_decay": 0.9, "goal_weight": 0}, "would leave no reward"),
        (ROOMS | {"demonstrations": "a.npz", "expert_noise_std": 0.1}, "needs an expert that can act"),
        (SKILLS | {"algorithm": "music", "control_reward": False}, "is the only reward"),
    ],
)
def test_refused(parameters, message):
    with pytest.raises(InvalidInput, match=message):
        resolve(parameters)
