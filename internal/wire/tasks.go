package wire

// IsTaskMethod reports whether a method is a request about one existing task.
func IsTaskMethod(method string) bool {
	return method == GetTask || method == TaskResult || method == UpdateTask || method == CancelTask
}
