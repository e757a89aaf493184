"""What running a step twice showed. `trials` does the running, and the gate reads the result.

Start at `model`, the report. `explain` finds why two outputs differ, `masking` keeps secrets out, and `render`
shows it.
"""
