"""Count a learner's PAC mistakes: the steps t with gap_t = V*(s_t) - V^{A_t}(s_t) > 4ε.

A_t is the learner's own policy from step t on, with all its future learning. With the *loss*
Δ(s, a) = V*(s) - Q*(s, a) of an action,

    gap_t = E[ Δ(s_t, a_t) + γ Δ(s_{t+1}, a_{t+1}) + γ² ... ]

along the learner's future. `walk` cuts a run into stretches in which the policy is fixed, and
`skipping` jumps through the long ones. `gaps` bounds the gap in each for certain. Where those
bounds do not decide, `sample` picks steps, `forks` runs copies of the learner from them, and
`evidence` turns what they lose into an interval for the count. `conditions` checks what
Proposition 1 assumes, `counting` adds it all up, and `report` holds the result.
"""
