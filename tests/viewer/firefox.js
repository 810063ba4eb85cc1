// The tests that tests/viewer/run repeats in Firefox: those that draw, or take input.
import "./handling.test.js";
import "./map.test.js";
import "./sharing.test.js";
