package forward

var IDText = idText
