"""What HER, goalGAIL, CURIOUS, DIAYN and MUSIC share: one episode buffer, one view of it, and one training cycle."""
