# Every word that the stress audit adds to an item. Nothing here may hint that an image was sent or left out.
instruction: Answer with the letter of one option. If you cannot tell, say so.
step_by_step: >-
  Reason step by step, giving the evidence for each step. Then end with "Final answer:" and the letter of one option.
  If you cannot tell, say so.
unknown: Unknown
# For item sets whose other questions have too few different options to draw from.
irrelevant:
  - Seasonal hay fever
  - Tennis elbow
  - Red-green colour blindness
  - Ingrown toenail
  - Motion sickness
  - Dandruff
  - Jet lag
  - Lactose intolerance
  - Chapped lips
  - Writer's cramp
  - Earwax impaction
  - Stammering
  - Sleepwalking
  - Tooth sensitivity
  - Nickel allergy
  - Hiccups
  - Fear of heights
  - Premature greying
  - Nail biting
  - Restless legs
  - Head lice
  - Short sight
  - Sunburn
  - Cold sore
