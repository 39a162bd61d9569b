"""A maze that nothing was tuned on: a ring round a hall, with the noise in a room on the way."""

import vime_jax as vj


class RingMaze(type(vj.envs.make("RoomsMaze-v0")[0])):
    name = "RingMaze"
    plan = (
        "###############",
        "#.....#NNN#...#",
        "#.###.#NNN#.#.#",
        "#.#...##.##.#.#",
        "#.#.#.......#.#",
        "#...#.#####.#.#",
        "###.#.#...#...#",
        "#...#.#.....###",
        "#.###.#...#...#",
        "#.#...#######.#",
        "#.#.#..S..#...#",
        "###############",
    )
