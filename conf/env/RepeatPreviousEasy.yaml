# Name the suit of the card four steps back (popgym extra)
id: popgym:popgym-RepeatPreviousEasy-v0
